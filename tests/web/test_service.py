"""`stream-nb run --http`, with a real broker and a real Prometheus."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import yaml

from stream_nb.localkafka import free_port
from tests.support.programs import need_program
from tests.web.helpers import ask, eventually

STREAM_NB = Path(sys.executable).with_name("stream-nb")
ALERTS = Path(__file__).parents[2] / "deploy/alerts.yaml"
TOKEN = {"Authorization": "Bearer s3cret"}


@contextmanager
def running(*command, cwd):
    with subprocess.Popen(command, cwd=cwd) as process:
        try:
            yield
        finally:
            process.terminate()


def test_prometheus_scrapes_a_service_that_predicts_while_it_learns(bootstrap, name, tmp_path):
    service, prometheus = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    common = "--bootstrap", bootstrap, "--name", name
    job = {
        "job_name": "stream-nb",
        "scrape_interval": "1s",
        "authorization": {"credentials": "s3cret"},
        "static_configs": [{"targets": [service]}],
    }
    config = {"scrape_configs": [job], "rule_files": [str(ALERTS)]}
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))

    def send(lines):
        command = [STREAM_NB, "send", "-", *common]
        subprocess.run(command, input=lines.encode(), cwd=tmp_path, check=True)

    def label():
        return json.loads(ask(f"http://{service}/predict", {"text": "红烧"}, **TOKEN)[1])["label"]

    def scraped(query):
        code, text = ask(f"http://{prometheus}/api/v1/query?query={query}")
        return code == 200 and [each["value"][1] for each in json.loads(text)["data"]["result"]]

    with (
        running(STREAM_NB, "run", *common, "--http", service, "--http-token=s3cret", cwd=tmp_path),
        running(need_program("prometheus"), "--config.file=prometheus.yml",
                "--storage.tsdb.path=tsdb", f"--web.listen-address={prometheus}", cwd=tmp_path),
    ):  # fmt: skip
        eventually(lambda: ask(f"http://{service}/readyz")[0] == 200)
        assert label() is None
        send("红烧肉\tfood\n数据库\tIT\n")
        eventually(lambda: label() == "food")
        send("红烧肉\tdish\n" * 98)
        eventually(lambda: label() == "dish")
        eventually(lambda: scraped("stream_nb_records_learned_total") == ["100"])
        assert scraped("sum(stream_nb_lag_records)") == ["0"]
        metrics = ask(f"http://{service}/metrics", **TOKEN)[1]
    check = [need_program("promtool"), "check", "metrics"]
    subprocess.run(check, input=metrics.encode(), check=True)
    alerted = set(re.findall(r"stream_nb_\w+", ALERTS.read_text()))
    alerted = {name for name in alerted if "_join_" not in name}
    assert alerted <= set(re.findall(r"# TYPE (\w+)", metrics))
