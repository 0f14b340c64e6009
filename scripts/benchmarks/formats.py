"""What a record's format costs: beside JSON through Kafka, and in skipping unwanted parts."""

import statistics
from dataclasses import replace

import msgspec

from scripts.benchmarks import cases, throughput
from scripts.benchmarks.bench import cost_of, repeated, seconds_of, show
from scripts.benchmarks.schemas import CODECS
from stream_nb.byte_strings import ByteStrings
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.settings import ReadOptions, Schema


def beside_json(bench):
    """Five alternating rounds on fresh models, each less the time of an idle run."""
    count, sites = bench.sized(3_000_000), {}
    words = cases.words(bench, count)
    for format in "json", *CODECS:
        sites[format] = bench.stack.enter_context(bench.site())
    for step, role in ("learn", "labeled"), ("score", "unlabeled"):
        seconds = {format: [] for format in sites}
        for format, site in sites.items():
            throughput.fill(site, replace(words, format=format), role, count)
        for turn in range(5):
            for format, site in sites.items():
                line = ["run", "--until-idle", "--model", site.topic(str(turn))]
                line += ["--group", site.topic(f"{step}-{turn}")]
                line += ["--schema-registry", bench.registry] * (format in CODECS)
                busy, idle = (cost_of(lambda s=site, a=line: s.start(*a)) for _ in range(2))
                seconds[format].append((busy.seconds - idle.seconds, busy.megabytes))
        rates = {f: count / statistics.median(s for s, _ in each) for f, each in seconds.items()}
        for format, rate in rates.items():
            megabytes = max(size for _, size in seconds[format])
            figures = f"{rate:,.0f}/s, {rate / rates['json']:.2f} of JSON, {megabytes:.0f} MB"
            show(f"{step} {format}", figures)


def skipping(bench):
    """Decoding and featurising words that come with about 3.8 kB that no field reads."""
    columns = [{"type": "string", "optional": True, "field": f"column_{n}"} for n in range(70)]
    schema = {"type": "struct", "fields": columns, "optional": False}
    prose = " ".join(text for text, _ in bench.sentences[0])[:3800]
    shapes = {
        "Connect's schema": ("connect", lambda word: {"schema": schema, "payload": word}),
        "a nested object": ("none", lambda word: {"other": schema, **word}),
        "a string": ("none", lambda word: {"other": prose, **word}),
    }
    words = list(repeated(cases.words(bench, 1).train, 500))
    for name, (envelope, wrap) in shapes.items():
        values = ByteStrings.of([msgspec.json.encode(wrap(word)) for word in words])
        decode = RecordDecoder(Schema(), ReadOptions(envelope=envelope))
        assert not decode(values).errors.any()
        seconds = statistics.median(seconds_of(lambda d=decode, v=values: d(v)) for _ in range(200))
        show(name, f"{len(values.data) / seconds / 1e9:.2f} GB/s")
