"""An evaluation, for a terminal."""

from collections.abc import Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from stream_nb.cli.terminal import shortened
from stream_nb.jobs.evaluate import Evaluation
from stream_nb.jobs.metrics import Metrics
from stream_nb.jobs.ranking import Ranking

_CLASSES, _MISTAKES, _LABEL_WIDTH = 30, 15, 24


def show(evaluation: Evaluation, console: Console) -> None:
    for part in _parts(evaluation, console):
        console.print(part)
        console.print()


def _parts(evaluation: Evaluation, console: Console) -> Iterator[RenderableType]:
    metrics = evaluation.metrics
    yield _summary(evaluation)
    yield _classes(metrics)
    matrix = _matrix(metrics) if len(metrics.classes) <= _CLASSES else None
    unbounded = console.options.update_width(10_000)
    if matrix and console.measure(matrix, options=unbounded).maximum <= console.width:
        yield matrix
    elif (mistakes := _mistakes(metrics)).rows:
        yield mistakes
    if metrics.calibration:
        yield _calibration(metrics)
    if evaluation.comparison and evaluation.in_order:
        yield _windows(evaluation.comparison, evaluation.in_order.previous_accuracy)
    elif evaluation.comparison:
        yield _comparison(evaluation.comparison)


def _summary(evaluation: Evaluation) -> Table:
    metrics, scoring = evaluation.metrics, evaluation.scoring
    table = Table("", "", "", box=None, show_header=False, pad_edge=False)
    table.columns[1].justify, table.columns[1].style = "right", "bold"
    always = Text.assemble("always answering ", _label(evaluation.majority))
    how = f"{scoring.event_model}, alpha {scoring.alpha:g}, weighting {scoring.weighting}"
    table.add_row("Trained on", f"{evaluation.trained:,}", how)
    in_order = evaluation.in_order
    order = f"each before it was learned; window {in_order.window or 'none'}" if in_order else ""
    table.add_row("Tested on", f"{metrics.tested:,}", order)
    table.add_row("Accuracy", _share(metrics.accuracy))
    table.add_row("Majority baseline", _share(evaluation.baseline), always)
    if in_order:
        previous = _share(in_order.previous_accuracy)
        table.add_row("Previous-label baseline", previous, "repeating the last record's label")
    table.add_row("Abstained", f"{metrics.abstained:,}", "counted as wrong")
    table.add_row("Macro F1", _share(metrics.macro_f1))
    table.add_row("Calibration error", _error(metrics.ece), "ECE; 0 is best")
    for row in _ranking(evaluation.ranking) if evaluation.ranking else ():
        table.add_row(*row)
    return table


def _ranking(ranking: Ranking) -> Iterator[tuple[str, str, RenderableType]]:
    against = Text.assemble(_label(ranking.positive), " against the rest")
    yield "ROC AUC", f"{ranking.roc_auc:.4f}", against
    yield "Average precision", f"{ranking.average_precision:.4f}", ""
    if ranking.target_precision:
        target = f"for a precision of {_share(ranking.target_precision)}"
        yield "Threshold", str(ranking.threshold or "none"), target
        yield "Recall there", _share(ranking.recall), ""


def _classes(metrics: Metrics) -> Table:
    title = "Classes"
    if len(metrics.classes) > _CLASSES:
        title = f"The {_CLASSES} largest of {len(metrics.classes):,} classes (--json has all)"
    table = _table(title, "class", "records", "precision", "recall", "F1", "abstained")
    for name in metrics.largest(_CLASSES):
        own = metrics.classes[name]
        shares = map(_share, (own.precision, own.recall, own.f1))
        table.add_row(_label(name), f"{own.records:,}", *shares, f"{own.abstained:,}")
    return table


def _matrix(metrics: Metrics) -> Table:
    """Columns go by number, so that long labels do not widen them."""
    names = list(metrics.classes)
    numbers = [str(at) for at in range(1, len(names) + 1)]
    table = _table("Confusion", "true \\ predicted", *numbers)
    table.padding = (0, 0)
    for number, name in zip(numbers, names, strict=True):
        row = metrics.confusion.get(name, {})
        cells = [
            Text(f" {row.get(guess, '·')}", "bold green" if guess == name else "")
            for guess in names
        ]
        table.add_row(Text.assemble((f"{number:>2} ", "dim"), _label(name)), *cells)
    return table


def _mistakes(metrics: Metrics) -> Table:
    table = _table("Commonest mistakes", "true → predicted", "records", "of its class")
    mistakes = [
        (-count, name, guess)
        for name, row in metrics.confusion.items()
        for guess, count in row.items()
        if guess != name
    ]
    for count, name, guess in sorted(mistakes)[:_MISTAKES]:
        pair = Text.assemble(_label(name), " → ", _label(guess))
        table.add_row(pair, f"{-count:,}", _share(-count / metrics.classes[name].records))
    return table


def _calibration(metrics: Metrics) -> Table:
    table = _table("Calibration", "probability", "records", "stated", "right")
    for each in metrics.calibration:
        span = f"{each.low:.2f} to {each.high:.2f}"
        table.add_row(span, f"{each.records:,}", _share(each.probability), _share(each.accuracy))
    return table


def _comparison(comparison: dict[str, Metrics]) -> Table:
    table = _table("Event models", "event model", "accuracy", "macro F1", "ECE")
    for name, own in comparison.items():
        table.add_row(name, _share(own.accuracy), _share(own.macro_f1), _error(own.ece))
    return table


def _windows(comparison: dict[str, Metrics], previous: float) -> Table:
    table = _table("Windows", "window", "accuracy", "previous label", "macro F1", "ECE")
    for name, own in comparison.items():
        shares = map(_share, (own.accuracy, previous, own.macro_f1))
        table.add_row(name, *shares, _error(own.ece))
    return table


def _table(title: str, first: str, *figures: str) -> Table:
    table = Table(first, title=title, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.title_justify, table.title_style = "left", "bold"
    for name in figures:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def _label(name: str) -> Text:
    return Text(shortened(name, _LABEL_WIDTH))


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def _error(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
