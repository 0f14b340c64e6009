"""Train afresh, and measure the result on records that it never saw."""

from stream_nb.evaluation.examples import Batches
from stream_nb.evaluation.experiment import Evaluation, Experiment, Point, evaluate
from stream_nb.evaluation.metrics import Metrics

__all__ = ["Batches", "Evaluation", "Experiment", "Metrics", "Point", "evaluate"]
