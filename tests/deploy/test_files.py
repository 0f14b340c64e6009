import json
import os
import subprocess
from pathlib import Path

import kubernetes_validate
import yaml

from stream_nb.localkafka.java import KAFKA_JARS
from tests.support.programs import need_program

HERE = Path(__file__).parent
DEPLOY = HERE.parents[1] / "deploy"


def run(program, *arguments, **variables):
    command = [need_program(program), *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_every_alert_is_quiet_at_first_and_then_fires():
    done = run("promtool", "test", "rules", HERE / "alert-cases.yaml")
    assert done.returncode == 0, done.stdout + done.stderr
    rules = yaml.safe_load((DEPLOY / "alerts.yaml").read_text())["groups"][0]["rules"]
    cases = yaml.safe_load((HERE / "alert-cases.yaml").read_text())["tests"]
    tested = {case["alert_rule_test"][-1]["alertname"] for case in cases}
    assert tested == {rule["alert"] for rule in rules}


def test_the_images_have_the_python_and_the_kafka_that_the_tests_use():
    python = (DEPLOY.parent / ".python-version").read_text().strip()
    assert f"\nFROM python:{python}-slim\n" in (DEPLOY / "Dockerfile").read_text()
    image = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["kafka"]["image"]
    assert f":kafka_2.13:{image.removeprefix('apache/kafka:')}\n" in KAFKA_JARS.read_text()


def test_compose_needs_a_token_and_publishes_only_on_loopback():
    arguments = "-f", DEPLOY / "compose.yaml", "config", "--format", "json"
    assert "STREAM_NB_HTTP_TOKEN" in run("docker-compose", *arguments).stderr
    done = run("docker-compose", *arguments, STREAM_NB_HTTP_TOKEN="secret")
    services = json.loads(done.stdout)["services"]
    assert {port["host_ip"] for each in services.values() for port in each["ports"]} == {
        "127.0.0.1"
    }
    build = services["stream-nb"]["build"]
    assert Path(build["context"], build["dockerfile"]).is_file()


def test_manifests_fit_the_kubernetes_schema_and_name_each_replica():
    documents = list(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))
    for document in documents:
        kubernetes_validate.validate(document, "1.37", strict=True)
    [container] = documents[0]["spec"]["template"]["spec"]["containers"]
    sources = {variable["name"]: variable.get("valueFrom") for variable in container["env"]}
    assert sources["STREAM_NB_INSTANCE"] == {"fieldRef": {"fieldPath": "metadata.name"}}


def test_the_deployment_has_no_volume_and_the_same_services():
    deployment, *services = yaml.safe_load_all((DEPLOY / "kubernetes.s3.yaml").read_text())
    kubernetes_validate.validate(deployment, "1.37", strict=True)
    assert deployment["kind"] == "Deployment"
    assert "volume" not in json.dumps(deployment).lower()
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    variables = {variable["name"]: variable.get("value") for variable in container["env"]}
    assert variables["STREAM_NB_MODEL"].startswith("s3://")
    assert "STREAM_NB_INSTANCE" in variables
    assert services == list(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))[1:]


def test_join_has_its_own_volume_and_port_beside_a_keyed_service():
    files = "-f", DEPLOY / "compose.yaml", "-f", DEPLOY / "compose.join.yaml"
    done = run("docker-compose", *files, "config", "--format", "json", STREAM_NB_HTTP_TOKEN="a")
    services = json.loads(done.stdout)["services"]
    join = services["join"]
    assert (join["command"], join["read_only"]) == (["join"], True)
    assert [(port["host_ip"], port["published"]) for port in join["ports"]] == [
        ("127.0.0.1", "8081")
    ]
    assert [volume["source"] for volume in join["volumes"]] == ["join"]
    assert services["stream-nb"]["environment"]["STREAM_NB_KEYED"] == "true"
    for document in yaml.safe_load_all((DEPLOY / "kubernetes.join.yaml").read_text()):
        kubernetes_validate.validate(document, "1.37", strict=True)
