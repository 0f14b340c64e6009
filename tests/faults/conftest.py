import pytest

from tests.faults.rig import LESSONS, breakable_kafka
from tests.support.commands import Site


@pytest.fixture(scope="package")
def kafka(tmp_path_factory):
    with breakable_kafka(tmp_path_factory.mktemp("kafka")) as kafka:
        yield kafka


@pytest.fixture
def site(kafka, name, tmp_path):
    """A site on the breakable broker, with two lessons in its labeled topic."""
    kafka.proxy.restore()
    with Site(kafka.proxy.address, name, tmp_path) as site:
        site.produce("labeled", LESSONS)
        site.create("unlabeled")
        site.create("predictions")
        yield site
