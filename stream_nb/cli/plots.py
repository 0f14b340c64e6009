"""An evaluation as one picture: confusion, reliability, and accuracy as it learns."""

import logging
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.cli.terminal import shortened
from stream_nb.errors import StreamNBError, UsageError, require
from stream_nb.jobs.evaluate import CurvePoint, Evaluation, Period
from stream_nb.jobs.metrics import Metrics

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FORMATS = (".png", ".svg", ".pdf")
_CLASSES, _NUMBERED_CLASSES, _LABEL_WIDTH = 40, 16, 22
_DEFAULT_FONT = "DejaVu Sans"  # comes with matplotlib

log = logging.getLogger(__name__)


def check(path: Path) -> None:
    """Refuse before the training what could not be saved after it."""
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"--plot {path} must end in one of {', '.join(_FORMATS)}")
    if not path.parent.is_dir():
        raise UsageError(f"--plot {path}: there is no folder {path.parent}")
    require("matplotlib", "plots")


def save(evaluation: Evaluation, path: Path) -> None:
    check(path)
    import matplotlib

    names = evaluation.metrics.largest(_CLASSES)
    fonts = [_DEFAULT_FONT] if "".join(names).isascii() else _installed_fonts()
    # Labels are text: `$` starts no formula, whatever the user's matplotlibrc says.
    settings: Any = {"font.family": fonts, "text.parse_math": False, "text.usetex": False}
    with matplotlib.rc_context(settings), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            _figure(evaluation, names).savefig(path, dpi=130)
        except OSError as error:
            raise StreamNBError(f"cannot write {path}: {error.strerror or error}") from error
    if any("Glyph" in str(each.message) for each in caught):
        log.warning("no installed font can draw every label: install one, such as Noto Sans CJK")


def _figure(evaluation: Evaluation, names: list[str]) -> Figure:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 8), layout="constrained")
    axes = figure.subplot_mosaic("CR;CL", width_ratios=[3, 2])
    _confusion(axes["C"], evaluation.metrics, names)
    _reliability(axes["R"], evaluation)
    if evaluation.in_order:
        _over_time(axes["L"], evaluation.in_order.periods)
    else:
        _curve(axes["L"], evaluation)
    return figure


def _confusion(axes: Axes, metrics: Metrics, names: list[str]) -> None:
    counts = np.array([[metrics.confusion.get(a, {}).get(b, 0) for b in names] for a in names])
    shares = counts / [[max(metrics.classes[name].records, 1)] for name in names]
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.figure.colorbar(image, shrink=0.5, label="share of the true class")
    ticks, size = [shortened(name, _LABEL_WIDTH) for name in names], min(10, 280 / len(names))
    axes.set_xticks(range(len(names)), ticks, size=size, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), ticks, size=size)
    title = f"Confusion: accuracy {metrics.accuracy:.1%} on {metrics.tested:,} records"
    if len(names) < len(metrics.classes):
        title += f"\nthe {len(names)} largest of {len(metrics.classes):,} classes"
    axes.set(title=title, xlabel="predicted", ylabel="true")
    for row, column in np.argwhere(counts) if len(names) <= _NUMBERED_CLASSES else ():
        colour = "white" if shares[row, column] > 0.5 else "black"
        count, size = f"{counts[row, column]:,}", min(12, 90 / len(names))
        axes.text(column, row, count, ha="center", va="center", color=colour, size=size)


def _reliability(axes: Axes, evaluation: Evaluation) -> None:
    axes.plot([0, 1], [0, 1], "--", color="grey", label="perfect")
    models = evaluation.comparison or {evaluation.scoring.event_model: evaluation.metrics}
    for name, metrics in models.items():
        if bins := metrics.calibration:
            stated, right = [each.probability for each in bins], [each.accuracy for each in bins]
            (line,) = axes.plot(stated, right, label=f"{name}, ECE {metrics.ece:.3f}")
            areas = [8 + 200 * each.records / metrics.tested for each in bins]
            axes.scatter(stated, right, areas, color=line.get_color(), clip_on=False)
    axes.set(title="Reliability", xlabel="stated probability", ylabel="share that was right")
    axes.set(xlim=(0, 1.03), ylim=(0, 1.05))
    axes.legend(fontsize="small")


def _curve(axes: Axes, evaluation: Evaluation) -> None:
    curve = evaluation.curve or [CurvePoint(evaluation.trained, evaluation.metrics.accuracy)]
    axes.plot([p.trained for p in curve], [p.accuracy for p in curve], "o-", label="accuracy")
    axes.axhline(evaluation.baseline, linestyle="--", color="grey", label="majority baseline")
    axes.set(title="Learning curve", xlabel="records trained on", xscale="log", ylim=(0, 1.05))
    # The stock labels of a logarithmic axis are formulas.
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("")
    axes.set_xlim(left=10 ** np.floor(np.log10(max(curve[0].trained / 2, 1))))
    axes.legend(fontsize="small", loc="lower right")


def _over_time(axes: Axes, periods: list[Period]) -> None:
    edges = [0, *(each.tested for each in periods)]
    previous = [each.previous_accuracy for each in periods]
    axes.stairs(previous, edges, baseline=None, color="grey", label="previous label")
    axes.stairs([each.accuracy for each in periods], edges, baseline=None, label="accuracy")
    axes.set(title="Over time", xlabel="records tested", ylim=(0, 1.05))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.legend(fontsize="small", loc="lower right")


def _installed_fonts() -> list[str]:
    """matplotlib takes each character from the first of these that has it."""
    from matplotlib import font_manager

    # Its own list is kept on disk, and misses fonts that were installed since.
    fonts = font_manager.fontManager.ttflist = font_manager.FontManager().ttflist
    names = {font.name for font in fonts if font.weight == 400 and "Last Resort" not in font.name}
    return sorted(names, key=lambda name: (name != _DEFAULT_FONT, "Sans" not in name, name))
