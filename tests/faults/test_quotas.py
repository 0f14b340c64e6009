"""A broker that limits the rate of the service's writes."""

from collections import Counter

from tests.faults.rig import limit_writes
from tests.stream.helpers import answered, ask
from tests.support.services import serving


def test_a_backlog_is_answered_under_a_quota(site):
    """Its predictions are over twice the burst that the broker forgives."""
    for partition in range(3):
        ask(site, range(partition, 60_000, 3), partition)
    limit_writes(site.bootstrap, 256 << 10)
    with serving(site) as service:
        service.until(lambda: service.status.scored >= 60_000, 120)
        assert service.metric("throttled_seconds_total") > 1
        print("QUOTA", service.status.aborts)
        assert service.status.aborts <= 4
    assert answered(site) == Counter(range(60_000))
