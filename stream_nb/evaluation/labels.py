"""Users' labels in reports and plots: which to show, and how."""

from rich.cells import cell_len, set_cell_size

from stream_nb.evaluation.metrics import Metrics
from stream_nb.printable import printable


def shown(label: str, width: int) -> str:
    r"""The label with its control characters spelled out, cut in the middle to `width` cells.

    >>> shown("a\nb", 10), shown("comp.sys.ibm.pc.hardware", 11)
    ('a\\nb', 'comp.…dware')
    """
    text = printable(label)
    if cell_len(text) <= width:
        return text
    head, tail = set_cell_size(text, width // 2), set_cell_size(text[::-1], (width - 1) // 2)
    return f"{head.rstrip()}…{tail.rstrip()[::-1]}"


def largest(metrics: Metrics, most: int) -> list[str]:
    """The `most` classes with the most test records, in name order."""
    return sorted(sorted(metrics.classes, key=lambda name: -metrics.classes[name].records)[:most])
