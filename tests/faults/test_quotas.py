"""A broker that limits the rate of the service's writes."""

import time
from collections import Counter

from tests.faults.rig import limit_writes
from tests.stream.helpers import answered, ask
from tests.support.services import serving

QUOTA = 256 << 10  # bytes a second


def test_a_backlog_is_answered_at_the_rate_of_a_quota(site):
    ask(site, range(count := 60_000))
    limit_writes(site.bootstrap, QUOTA)
    with serving(site) as service:
        service.until(lambda: service.status.scored, 120)
        began = time.monotonic()
        service.until(lambda: service.status.scored == count, 120)
        seconds = time.monotonic() - began
        assert service.metric("throttled_seconds_total") > 1
        print(
            "QUOTA",
            seconds,
            service.status.aborts,
            sum(len(m.value()) for m in site.consume("predictions")),
        )
    assert answered(site) == Counter(range(count))
