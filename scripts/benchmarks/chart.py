"""A chart of the comparisons that a run of the benchmarks printed.

python -m scripts.benchmarks.chart OUTPUT.txt docs/performance.png
"""

import re
import sys
from pathlib import Path

from matplotlib.figure import Figure

_ROW = re.compile(r"^  (learn|score|predict)\S* (.+?) +([\d,]+)/s  peer +([\d,]+)/s", re.MULTILINE)


def draw(printed, path):
    ratios = {}
    for step, case, *rates in _ROW.findall(printed):
        ours, theirs = (float(rate.replace(",", "")) for rate in rates)
        ratios.setdefault(case, {})[step != "learn"] = ours / theirs
    figure = Figure((9, 1 + 0.24 * len(ratios)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for scoring, (axes, title) in enumerate(zip(panels, ("Learning", "Scoring"), strict=True)):
        values = [pair[scoring] for pair in ratios.values()]
        colours = ["#2563eb" if value >= 1 else "#d03040" for value in values]
        axes.bar_label(axes.barh(list(ratios), values, color=colours), fmt="%.1f", padding=2)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=title, xlabel="times the peer's speed", ylim=(len(values) - 0.4, -0.6))
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    draw(Path(sys.argv[1]).read_text(), sys.argv[2])
