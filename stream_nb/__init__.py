"""A Naive Bayes classifier that learns from a Kafka stream."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stream_nb.classifier import NaiveBayes

__all__ = ["NaiveBayes"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> type:
        # On demand, so that the command's --help does not wait for numba.
        if name == "NaiveBayes":
            from stream_nb.classifier import NaiveBayes

            return NaiveBayes
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
