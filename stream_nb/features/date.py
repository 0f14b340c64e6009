"""Date fields: the hour, weekday and month in UTC, each counted as a category."""

import numpy as np

from stream_nb.features.batch import Bags
from stream_nb.features.glossary import Glossary
from stream_nb.features.hashing import HASH_BITS
from stream_nb.jit import Floats

FAMILIES = ("hour", "weekday", "month")

_DAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_NAMES = [f"{hour:02}:00" for hour in range(24)], _DAYS, _MONTHS


def featurise(times: Floats, family: int, glossary: Glossary | None) -> Bags:
    """`times` are milliseconds since 1970, or NaN. A value is its own key, as there are so few."""
    given = ~np.isnan(times)
    hours = np.floor(times[given]).astype(np.int64) // 3_600_000
    months = hours.view("datetime64[h]").astype("datetime64[M]").view(np.int64)
    values = np.column_stack([hours % 24, (hours // 24 + 3) % 7, months % 12])
    keys = (np.arange(family + 1, family + 4) << HASH_BITS | values).ravel()
    if glossary is not None:
        glossary.add(range(family, family + 3), keys, lambda at: _NAMES[at % 3][values.flat[at]])
    return Bags.singles(keys)._replace(starts=np.concatenate([[0], 3 * given.cumsum()]))
