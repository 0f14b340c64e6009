"""`trap.py SIGNAL STEP ARGUMENT...` is `stream-nb ARGUMENT...`, struck once just before a step."""

import signal
import sys

from stream_nb.cli import main
from stream_nb.kafka.writer import Writer


def set_trap(name, step):
    """The step is a method of Writer, or `committed` for the moment after a commit."""
    method = "commit" if step == "committed" else step
    real = getattr(Writer, method)

    def trapped(writer, *arguments):
        setattr(Writer, method, real)
        writer.flush()  # what came before the step has reached the broker
        if step == "committed":
            real(writer)
        signal.raise_signal(signal.Signals[name])  # at this thread, which then goes no further
        real(writer, *arguments)

    setattr(Writer, method, trapped)


if __name__ == "__main__":
    set_trap(sys.argv.pop(1), sys.argv.pop(1))
    main()
