"""The model as a Python class, on the same batch path as files and topics."""

from stream_nb.classifier.naive_bayes import NaiveBayes

__all__ = ["NaiveBayes"]
