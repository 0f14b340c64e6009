"""Windows on a real broker, through the commands."""

import random

from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec

from stream_nb.localkafka import LocalKafka
from stream_nb.settings import Overrides
from tests.labels.helpers import DAY, HOUR, JOIN, now, send, served
from tests.stream.helpers import (
    LEARN,
    configure,
    digest,
    digest_of,
    refused,
    rejections,
    settings,
    truncate,
    words,
)
from tests.support.commands import Site, eventually
from tests.support.services import serving
from tests.window.helpers import inside

WINDOW = "--window", "1h"


def spread(count, oldest, newest, first=0):
    """Records in order of time, between so many hours ago."""
    start, step = now() - oldest * HOUR, (oldest - newest) * HOUR / count
    return [row | {"at": int(start + n * step)} for n, row in enumerate(words(count, first))]


def write(site, rows, role="labeled", **each):
    send(site, role, [{"value": row, "timestamp": row["at"]} | each for row in rows])


def expected(rows, length=HOUR):
    return digest_of(inside(rows, now(), length))


def test_restarts_replays_and_merges_all_equal_a_fresh_training_on_the_window(site):
    rows, rng = spread(600, 5, 1), random.Random(0)
    shuffled = sorted(rows, key=lambda row: row["at"] + rng.randrange(HOUR))
    messages = [{"value": r, "timestamp": r["at"], "partition": rng.randrange(4)} for r in shuffled]
    send(site, "labeled", messages[:400])
    assert served(site, *WINDOW) == expected(shuffled[:400])
    send(site, "labeled", messages[400:])
    assert site("replay", "--check").stdout.strip() == digest(site)
    assert served(site) == expected(rows)
    assert site("replay", "--workers", 2).stdout.strip() == expected(rows)
    for partitions in "0", "1,2,3":
        site("replay", "--partitions", partitions, "--model", partitions, *WINDOW)
    site("merge", "0", "1,2,3", "--model", "merged")
    assert site.inspect("--model", "merged")["digest"] == expected(rows)


def test_a_changed_window_is_counted_again_unless_the_log_is_too_short(site):
    site.create("labeled", 1, {"retention.ms": "-1"})
    write(site, rows := spread(300, 5, 0))
    assert served(site) == digest_of(rows)
    assert "no common order" in refused(site, *LEARN, "--window", "50", status=2)
    assert served(site, *WINDOW) == expected(rows)
    assert served(site, "--window", "3h") == expected(rows, 3 * HOUR)
    assert served(site, "--window", "none") == digest_of(rows)
    truncate(site, 200)
    assert served(site, *WINDOW) == expected(rows)
    assert "replay --force" in refused(site, *LEARN, "--window", "3h")
    replayed = site("replay", "--force", "--accept-gap", "--window", "3h")
    assert replayed.stdout.strip() == digest_of(rows[200:])


def test_event_time_wins_over_the_timestamp_and_a_bad_one_is_rejected(site):
    rows = spread(200, 50, 47)
    wrong = [words(1)[0] | at for at in ({}, {"at": "soon"}, {"at": "2999-01-01"})]
    site.produce("labeled", rows + wrong)
    assert served(site, *WINDOW, "--event-time", "at") == expected(rows)
    reasons = [headers["reason"] for _, headers in rejections(site).values()]
    assert len(reasons) == 3
    assert sum("'at'" in reason for reason in reasons) >= 2
    assert site("replay", "--check").stdout.strip() == digest(site)


def test_a_gap_before_the_window_is_none_and_one_inside_it_halts(site):
    site.create("labeled", 1, {"retention.ms": "-1"})
    rows = spread(400, 4, 0)
    write(site, rows[:50])
    served(site, *WINDOW)
    write(site, rows[50:330])
    truncate(site, 150)
    assert served(site) == expected(rows[:330])
    write(site, rows[330:])
    truncate(site, 350)
    assert "--accept-gap" in refused(site, *LEARN)


def test_on_a_topic_with_retention_a_gap_inside_the_window_is_still_noticed(site):
    site.create("labeled", 2, {"retention.ms": str(7 * DAY)})
    rows = spread(300, 0.5, 0)
    for some in rows[:100], rows[100:200]:  # so that offset 100 starts a batch
        write(site, some, partition=0)
    served(site, *WINDOW)
    truncate(site, 100)
    assert "has lost 100 records of its window" in refused(site, "replay")
    assert "replay --force" in refused(site, *LEARN, "--window", "2h")
    assert "send" in refused(site, "train", "-", status=2)

    site.produce("labeled", rows[:50], {"linger.ms": 5000}, partition=1)
    truncate(site, 20, partition=1)
    assert "--accept-gap" in site(*LEARN, *WINDOW, "--model", "new", status=1).stderr
    truncate(site, 50, partition=1)
    assert "--accept-gap" in refused(site, *LEARN)


def test_a_retraction_s_old_time_hides_no_gap(site):
    site.create("labeled", 1, {"retention.ms": "-1"})
    old, recent = spread(3, 9, 8), spread(50, 0.5, 0, 3)
    write(site, old + recent + [row | {"_weight": -1} for row in old] + recent[:5])
    truncate(site, 53)
    assert "--accept-gap" in site(*LEARN, *WINDOW, status=1).stderr


def test_labels_that_come_long_after_their_events_can_be_replayed(site):
    site.create("labeled", 1, {"retention.ms": str(7 * DAY)})
    site.produce("labeled", rows := spread(200, 724, 720))
    truncate(site, 90)
    assert site("replay", *WINDOW, "--event-time", "at").stdout.strip() == expected(rows)


def test_retention_really_deletes_what_lies_before_the_window(tmp_path, name):
    quick = {"log.retention.check.interval.ms": "300", "log.initial.task.delay.ms": "0"}
    with (
        LocalKafka(tmp_path / "kafka", settings=quick) as kafka,
        Site(kafka.bootstrap, name, tmp_path) as site,
    ):
        site.create("labeled", 1, {"retention.ms": "-1", "segment.ms": str(HOUR)})
        old, new = spread(100, 30, 29), spread(200, 1.5, 0, 100)
        write(site, old[:40])
        served(site, *WINDOW)
        write(site, old[40:])
        write(site, new)
        configure(site, "labeled", "retention.ms", 3 * HOUR)

        def start():
            asked = {TopicPartition(site.topic("labeled"), 0): OffsetSpec.earliest()}
            return next(iter(site.admin.list_offsets(asked).values())).result(30).offset

        eventually(lambda: start() == len(old))
        assert served(site) == expected(new)
        assert site("replay", "--check").stdout.strip() == expected(new)
        assert served(site, "--model", "second", *WINDOW) == expected(new)
        assert site.inspect("--model", "second")["digest"] == expected(new)


def test_retract_takes_records_out_of_their_own_buckets(site):
    rows = spread(200, 3, 1.5)
    write(site, rows)
    served(site, *WINDOW)
    site("retract", "--where", "label=food", "--yes")
    write(site, later := spread(20, 1.2, 1, 200))
    kept = [row for row in rows if row["label"] != "food"]
    assert served(site) == expected(kept + later)


def test_joined_labels_count_at_their_input_s_time_and_replace_each_other(site):
    rows = [row | {"id": str(n)} for n, row in enumerate(spread(120, 3, 1))]
    write(site, [{key: row[key] for key in ("id", "text", "at")} for row in rows], "unlabeled")
    labels = [{"id": row["id"], "label": "wrong"} for row in rows[::2]]
    labels += [{"id": row["id"], "label": row["label"]} for row in rows]
    for some in labels[:60], labels[60:]:
        send(site, "labels", [{"value": each} for each in some])
        site(*JOIN)
    assert served(site, *WINDOW) == expected(rows)
    assert site.inspect()["keyed"]
    assert served(site, "--window", "90m") == expected(rows, 3 * HOUR // 2)


def test_the_service_makes_a_topic_that_outlasts_its_window_and_reports_the_window(site):
    with serving(site, overrides=Overrides(window="1h")) as service:
        service.until(lambda: site.partitions("labeled"))
        assert int(settings(site, "labeled")["retention.ms"]) == 2 * HOUR + 7 * DAY
        rows = spread(30, 0.5, 0)
        write(site, rows, partition=0)
        write(site, spread(4, 3, 2), partition=0)
        service.until(lambda: service.metric("records_late_total") == 4)
        start, end = (service.metric(f"window_{e}_timestamp_seconds") for e in ("start", "end"))
        assert end - start == 3600 * 17 / 16
        assert start < rows[0]["at"] / 1000 < rows[-1]["at"] / 1000 < end
        assert service.readiness() == "ok"
