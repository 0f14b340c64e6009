"""Store small snapshots with a released stream-nb, for later releases to open.

    python tests/released/make_fixtures.py FOLDER

Run it in an environment that holds the release. It uses only documented interfaces. Never make a
folder again: it is the record of what that release stored and answered.
"""

import base64
import io
import json
import pickle
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from stream_nb import NaiveBayes
from stream_nb.localkafka import LocalKafka

# U+1CCEC and U+11F04 are unassigned before Unicode 16 and 15. Those after them compose, decompose
# or have a lower case only in later versions.
WORDS = {
    "food": "红烧肉 noodles 환불해주세요 sıkıcı كَتَبَ หนังดีมาก Straße ❤\ufe0f cafe\u0301 a\U0001ccecb "
    "\U00016d67\U00016d67 w\u200bin",
    "IT": "数据库 server このバグはひどい İyi SIKICI یک हिन्दी ｆｕｌｌ x\U00011f04y \ua7cb\u1c89 "
    "\U0001e030z \ua7f1",
}
KINDS = ("text", "tokens", "image", "category", "number")
EVERY_KIND = {kind: kind for kind in KINDS}
CASES = {
    "topic-text": ("topic", {"text": "text"}),
    "topic-every-kind-hashed": ("topic", EVERY_KIND | {"hash_bits": 12}),
    "files-text-hashed": ("files", {"text": "text", "hash_bits": 10}),
    "files-every-kind": ("files", EVERY_KIND),
    "python-text": ("python", {"text": "text"}),
    "python-every-kind-hashed": ("python", EVERY_KIND | {"hash_bits": 16}),
}


def make_records(count, seed):
    rng = random.Random(seed)
    for index in range(count):
        label = list(WORDS)[index % 2]
        words, file = WORDS[label].split(" "), io.BytesIO()
        pixels = bytes(rng.randrange(40) + 30 * (index % 2) for _ in range(16))
        Image.frombytes("L", (4, 4), pixels).save(file, "PNG")
        yield {
            "text": " ".join([words[index // 2 % len(words)], *rng.sample(words, 2)]),
            "tokens": rng.sample(words, 2) if index % 3 else {rng.choice(words): 2},
            "image": base64.b64encode(file.getvalue()).decode(),
            "category": rng.choice([2, "2.0", True, "True", "é", "e\u0301", label]),
            "number": round(rng.gauss(10 + 3 * (index % 2), 2), 3),
            "label": label,
        }


def stream_nb(*arguments):
    subprocess.run([sys.executable, "-m", "stream_nb", *map(str, arguments)], check=True)


def store(source, options, learned, path, bootstrap):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    if source == "topic":
        flags += ["--name", path.stem, "--bootstrap", bootstrap, "--model", path]
        stream_nb("send", learned, *flags)
        stream_nb("run", "--until-idle", *flags)
    elif source == "files":
        stream_nb("train", learned, "--model", path, *flags)
    else:
        model = NaiveBayes(**options)
        model.learn_many(map(json.loads, learned.read_text().splitlines()))
        model.save(path)
        path.with_suffix(".pickle").write_bytes(pickle.dumps(model))


def expectations(path, learned, more):
    model = NaiveBayes.load(path)
    expected = {"digest": model.digest(), "probabilities": model.probabilities(more).tolist()}
    model.learn_many(more)
    expected["digest_with_more"] = model.digest()
    model.learn_many([record | {"_weight": -1} for record in learned[::2] + learned[1:25:2]])
    return expected | {"digest_after_retraction": model.digest()}


def main(folder):
    records = {"learned": list(make_records(72, 1)), "more": list(make_records(24, 2))}
    for name, some in records.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in some))
    expected = {}
    with tempfile.TemporaryDirectory() as scratch, LocalKafka(Path(scratch, "kafka")) as kafka:
        for name, (source, options) in CASES.items():
            path = Path(scratch, f"{name}.msgpack")
            store(source, options, folder / "learned.jsonl", path, kafka.bootstrap)
            expected[name] = expectations(path, **records)
        for path in (*Path(scratch).glob("*.msgpack"), *Path(scratch).glob("*.pickle")):
            shutil.copy(path, folder)
    lines = (f"{json.dumps(name)}: {json.dumps(values)}" for name, values in expected.items())
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
