"""Real PostgreSQL, through real Kafka Connect and Debezium. A SELECT is the reference."""

import json
import random
import re

import psycopg
import pytest

from tests.keyed.histories import UNAVAILABLE
from tests.stream.helpers import LEARN, RUN, rejections
from tests.support.connect import Connect
from tests.support.pages import blocks, shell
from tests.support.postgres import postgres_server

pytestmark = pytest.mark.timeout(600)

PAGE = "docs/tutorial-tickets.md"
COLUMNS = """(id int primary key, subject text, body text, tags text[], price numeric(8, 2),
    amount numeric, opened date, seen timestamp(3), team text)"""
FIELDS = "--text", "subject", "--text", "body", "--tokens", "tags", "--label", "team"
FIELDS += "--number", "price", "--number", "amount", "--category", "opened"


@pytest.fixture(scope="module")
def database():
    with postgres_server() as url:
        yield url


@pytest.fixture
def sql(database):
    with psycopg.connect(database, autocommit=True) as connection:
        yield connection.execute


def connector(site, table):
    """The tutorial's, for another table."""
    (text,) = blocks(PAGE, "properties")
    properties = dict(line.split("=") for line in text.replace("tickets", table).splitlines())
    return properties | {"topic.prefix": site.name, "slot.name": table, "publication.name": table}


def fill(sql, table, ids):
    for id in ids:
        team = ["billing", "bugs", "sales"][id % 3]
        sql(
            f"""insert into {table} values (%(id)s, %(subject)s, 'Ünï 红烧肉', array['a', %(team)s],
                (%(id)s - 9) * 1.07, %(id)s / 8.0, date '1969-12-25' + %(id)s::int %% 9,
                timestamp '2027-01-05 09:30' + %(id)s * interval '0.25 s', %(team)s)""",
            {"id": id, "subject": f"about {team} {id}", "team": team},
        )


def selected(site, database, query, *fields):
    """The digest that `train` gives."""
    (site.folder / "selected").unlink(missing_ok=True)
    site("train", database, "--query", query, "--model", "selected", *fields)
    return site.inspect("--model", "selected")["digest"]


def test_the_model_follows_a_table_through_every_change_and_a_crash(site, database, sql):
    topic, large = site.topic("public.issues"), random.Random(0).randbytes(8000).hex(" ", 4)
    both = "--labeled-topic", topic, "--unlabeled-topic", topic
    query = "select * from issues where team is not null"
    sql(f"create table issues {COLUMNS}")
    fill(sql, "issues", range(30))
    sql("update issues set body = %s where id < 4", [large])
    sql("update issues set team = null where id in (0, 29)")
    spread = {"topic.creation.default.partitions": 3}
    with Connect(site, database, connector(site, "issues") | spread) as connect:

        def settle(marker):
            """Events are sent in order, so all have left once the last has arrived."""
            sql("update issues set subject = %s where id between 20 and 28", [marker])
            return connect.wait_for("issues", marker, 9)

        connect.wait_for("issues", '"op":"r"', 30)
        settle("streaming")
        site(*RUN, *both, "--envelope", "debezium", *FIELDS)
        assert site.inspect()["digest"] == selected(site, database, query, *FIELDS)
        assert {each["id"] for each in site.predictions()} == {0, 29}
        connect.stop()

        fill(sql, "issues", range(30, 35))
        sql(
            "update issues set team = 'sales' where id in (0, 1, 5)"
        )  # two leave a large text alone
        sql("update issues set subject = 'edited', tags = null, price = 0.5 where id in (1, 6, 30)")
        sql("update issues set team = null where id = 7")
        sql("delete from issues where id in (2, 8, 31)")
        sql("update issues set id = 100 where id = 9")
        sql("insert into issues (id, subject) values (200, 'about billing')")
        connect.start()
        events = settle("changed")
        assert sum(UNAVAILABLE.encode() in (each.value() or b"") for each in events) == 3
        assert "REPLICA IDENTITY FULL" in site(*RUN, *both).stderr
        expected = selected(site, database, query, *FIELDS)
        assert site.inspect()["digest"] == expected
        answers = {each["id"]: each["label"] for each in site.predictions()}
        assert (set(answers), answers[200], rejections(site)) == ({0, 7, 29, 200}, "billing", {})

        connect.kill()
        connect.start()
        connect.wait_for("issues", "changed", 18)
        site(*LEARN, *both)
        assert site.inspect()["digest"] == expected
        site("replay", "--check", "--workers", 2, "--labeled-topic", topic)

        sql("update issues set id = 101 where id = 3")  # its large text is under the old key
        sql("alter table issues replica identity full")
        sql("update issues set subject = 'whole again' where id = 101")
        settle("mended")
        site(*LEARN, *both)
        ((_, headers),) = rejections(site).values()
        assert re.search("'body'.*REPLICA IDENTITY FULL", headers["reason"])
        assert site.inspect()["digest"] == selected(site, database, query, *FIELDS)


def test_the_tutorial_and_what_the_json_converter_writes(site, database, sql):
    """They share a worker, which is slow to start."""
    make, insert, correct = blocks(PAGE, "sql")
    ask, look, compare = (each.replace("shop", site.name) for each in blocks(PAGE, "sh"))
    variables = {"STREAM_NB_BOOTSTRAP": site.bootstrap, "DATABASE": database}
    flattened = {"transforms": "row"}
    flattened["transforms.row.type"] = "io.debezium.transforms.ExtractNewRecordState"
    flattened["time.precision.mode"] = "connect"  # Connect's own types in place of Debezium's
    sql(make)
    sql(f"create table flat {COLUMNS}")
    fill(sql, "flat", range(30))
    connectors = connector(site, "tickets"), connector(site, "flat") | flattened
    with Connect(site, database, *connectors) as connect:
        connect.wait_for("tickets", '"op":"r"', 7)
        sql(insert)
        connect.wait_for("tickets", '"op":"c"', 2)
        answers = map(json.loads, shell(ask, site.folder, **variables).splitlines())
        assert [(each["id"], each["label"]) for each in answers] == [(8, "billing"), (9, "bugs")]
        sql(correct)
        connect.wait_for("tickets", '"op":"d"')
        written = connect.wait_for("flat", "payload", 30)[0].value().decode()
    shown = shell(look, site.folder, **variables).splitlines()
    assert set(blocks(PAGE, "console")[0].splitlines()) <= set(shown)
    assert shown[0] == shell(compare, site.folder, **variables).splitlines()[0]
    assert shown[0].startswith("digest")

    command = site("peek", site.topic("public.tickets")).stdout.splitlines()[-1]
    assert "--envelope debezium" in command
    assert "after." not in command

    for name in "Decimal", "Date", "Timestamp":
        assert f"org.apache.kafka.connect.data.{name}" in written
    fields = *FIELDS, "--category", "seen"
    flat = "--labeled-topic", site.topic("public.flat"), "--model", "flat"
    site(*LEARN, *flat, "--envelope", "connect", *fields)
    query = """select subject, body, tags, price, amount, opened, team,
        seen at time zone 'UTC' as seen from flat"""
    assert site.inspect("--model", "flat")["digest"] == selected(site, database, query, *fields)
