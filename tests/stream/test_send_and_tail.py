import json
import subprocess
import threading
from contextlib import closing, contextmanager

from stream_nb.jobs import tail
from stream_nb.kafka.cluster import Cluster
from stream_nb.settings import TopicNames
from tests.stream.helpers import delete, jsonl, words
from tests.support.commands import COMMAND, eventually


@contextmanager
def piped(site, *arguments, **pipes):
    line = [*COMMAND, *arguments, "--name", site.name, "--bootstrap", site.bootstrap]
    with subprocess.Popen(line, cwd=site.folder, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def sent(site):
    return sorted((json.loads(m.value()) for m in site.consume("labeled")), key=str)


def test_files_go_whole_or_not_at_all(site):
    site.create("labeled", 4, {"max.message.bytes": 5000})
    (site.folder / "good.jsonl").write_text(jsonl(words(20_000)))
    endings = {"no label": {"text": "a"}, "max.message.bytes": {"text": "a" * 6000, "label": "b"}}
    for cause, last in endings.items():
        (site.folder / "bad.jsonl").write_text(jsonl([*words(4), last]))
        line = site("send", "good.jsonl", "bad.jsonl", status=1).stderr
        assert cause in line and "bad.jsonl" in line and "5" in line
    assert sent(site) == []
    site("send", "good.jsonl")
    assert sent(site) == sorted(words(20_000), key=str)


def test_a_file_that_kafka_refuses_sends_nothing_and_says_so(site):
    site.create("labeled", 4, {"cleanup.policy": "compact"})  # which refuses records with no key
    (site.folder / "good.jsonl").write_text(jsonl(words(9)))
    assert "nothing was sent" in site("send", "good.jsonl", status=1).stderr
    assert sent(site) == []


def test_stdin_goes_as_it_comes(site):
    with piped(site, "send", "-", stdin=subprocess.PIPE) as sender:
        for count in (1, 2):
            print(f"word {count}\tlabel", file=sender.stdin, flush=True)
            eventually(lambda: len(sent(site)) == count)  # noqa: B023
        sender.stdin.close()
        assert sender.wait(30) == 0
    assert sent(site) == [{"text": f"word {count}", "label": "label"} for count in (1, 2)]


def test_tail_prints_new_predictions_as_they_come_and_ends_on_a_signal(site):
    site.produce("predictions", [{"label": "old"}])
    assert site("tail", "--until-idle").stdout == ""
    shown = site.folder / "shown"
    with shown.open("w") as out, piped(site, "tail", stdout=out) as tail:
        eventually(lambda: site.produce("predictions", [{"label": "new"}]) or shown.read_text())
        tail.terminate()
        assert tail.wait(30) == 0
    assert {json.loads(line)["label"] for line in shown.read_text().splitlines()} == {"new"}


def test_tail_follows_a_topic_that_is_made_again_with_fewer_partitions(site, monkeypatch):
    monkeypatch.setattr(tail, "CHECK_EVERY", 0)
    site.produce("predictions", [b"old"], partition=3)
    stop = threading.Event()
    chunks = tail.follow(
        Cluster(site.bootstrap), TopicNames.of(site.name), False, True, False, stop
    )
    assert next(chunks).values.tolist() == [b"old"]
    delete(site, "predictions")
    site.create("predictions", 1)
    with closing(chunks):
        for value in (b"new", b"newer"):
            site.produce("predictions", [value])
            assert next(chunks).values.tolist() == [value]
