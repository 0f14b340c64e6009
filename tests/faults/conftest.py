import pytest

from tests.faults.rig import LESSONS
from tests.support.commands import Site


@pytest.fixture
def site(kafka, name, tmp_path):
    """A site on the breakable broker, with two lessons in its labeled topic."""
    kafka.proxy.restore()
    with Site(kafka.proxy.address, name, tmp_path) as site:
        site.produce("labeled", LESSONS)
        site.create("unlabeled")
        site.create("predictions")
        yield site
