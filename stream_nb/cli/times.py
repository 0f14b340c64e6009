"""Times and durations, as options give them."""

import re
from datetime import datetime

from stream_nb.settings import parse_duration

_LIKE_A_DATE = r"(19|20)\d\d([01]\d)?|(19|20)\d{6}"  # such as 2027, 202701 and 20270102


def moment(text: str) -> float:
    """Seconds since 1970, from ISO 8601, local unless it names a zone, or from a number of seconds
    or milliseconds.

    >>> moment("2027-01-02T12:00Z"), moment("1798891200"), moment("1798891200500")
    (1798891200.0, 1798891200.0, 1798891200.5)
    """
    if re.fullmatch(r"[0-9]{1,15}(\.[0-9]+)?", text) and not re.fullmatch(_LIKE_A_DATE, text):
        return float(text) / (1000 if float(text) > 1e11 else 1)
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError, OverflowError:
        raise ValueError(
            f"{text!r} is not a time: give ISO 8601, such as 2027-01-02T12:00Z, "
            "or seconds since 1970"
        ) from None


def duration(text: str) -> float:
    """In seconds."""
    if not (seconds := parse_duration(text)):
        raise ValueError(f"{text!r} is not a duration above zero, such as 90s, 30m, 12h or 7d")
    return seconds
