"""Logs, progress bars and signals, and users' text made safe to show."""

import json
import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

log = logging.getLogger("stream_nb")


def printable(text: object) -> str:
    r"""Text that cannot move the cursor or start an escape sequence.

    >>> print(printable("a\x1b[31m 苹果"))
    a\x1b[31m 苹果
    """
    text = str(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shortened(label: str, width: int) -> str:
    r"""The label with its control characters spelled out, cut in the middle to `width` cells.

    >>> shortened("a\nb", 10), shortened("comp.sys.ibm.pc.hardware", 11)
    ('a\\nb', 'comp.…dware')
    """
    from rich.cells import cell_len, set_cell_size

    text = printable(label)
    if cell_len(text) <= width:
        return text
    head, tail = set_cell_size(text, width // 2), set_cell_size(text[::-1], (width - 1) // 2)
    return f"{head.rstrip()}…{tail.rstrip()[::-1]}"


def console(stderr: bool = False) -> Console:
    """A console that reads no markup in what it prints."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def write(data: bytes | memoryview) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


class _Lines(logging.Handler):
    def __init__(self, format: str) -> None:
        super().__init__()
        self._format = format

    def emit(self, record: logging.LogRecord) -> None:
        level, message = record.levelname.lower(), record.getMessage()
        time = datetime.fromtimestamp(record.created, UTC)
        if self._format == "json":
            entry = {"time": time.isoformat(), "level": level, "message": message}
            line = json.dumps(entry | getattr(record, "figures", {}))
        else:
            stamp = f"{time.astimezone():%Y-%m-%d %H:%M:%S} " * (self._format == "stamped")
            line = stamp + f"{level}: " * (record.levelno > logging.INFO) + printable(message)
        sys.stderr.write(line + "\n")  # looked up each time, as a progress bar redirects it


def set_up_logging(format: str) -> None:
    """`format` is text, stamped or json."""
    log.handlers[:] = [_Lines(format)]
    log.setLevel(logging.INFO)


def say_each_once() -> None:
    """Drop repeated lines, for a command that reads its sources more than once."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in said
        said.add(record.getMessage())
        return new

    for handler in log.handlers:
        handler.addFilter(is_new)


@contextmanager
def progress(description: str) -> Iterator[Callable[[float | None], None]]:
    """A bar on a terminal and nothing elsewhere. Tell it the fraction done, if that is known."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import progress as rich

    title = rich.TextColumn("{task.description}", markup=False)
    columns = title, rich.BarColumn(), rich.TaskProgressColumn(), rich.TimeElapsedColumn()
    with rich.Progress(
        *columns, console=console(True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(printable(description), total=None)
        yield lambda done: bar.update(task, total=None if done is None else 1, completed=done)


def stop_signal() -> threading.Event:
    """An event that SIGTERM and Ctrl-C set, in place of ending the process."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # Setting it in the handler could deadlock with a wait that the handler interrupted.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
