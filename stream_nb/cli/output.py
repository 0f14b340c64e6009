"""Predictions and snapshots, as people read them."""

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rich.bar import Bar
from rich.cells import cell_len, set_cell_size
from rich.table import Column, Table

from stream_nb.cli.terminal import console, printable, write
from stream_nb.settings import PREDICTION_FIELDS

if TYPE_CHECKING:
    from stream_nb.jobs.top_features import TopFeature

_WIDTH = 32
_CLASSES_SHOWN = 40


class PredictionPrinter:
    """Takes JSON Lines. On a terminal it prints a table, each row as it comes."""

    def __init__(self, as_table: bool = False) -> None:
        self._as_table, self._headed = as_table or sys.stdout.isatty(), False

    def write(self, lines: bytes) -> None:
        if not self._as_table:
            write(lines)
            return
        for line in lines.splitlines():
            if not self._headed:
                self._headed = True
                console().print(_row("input", "label", "probability"), style="bold")
            try:
                _show_answer(json.loads(line))
            except ValueError, TypeError, KeyError, AttributeError, RecursionError:
                print(printable(line.decode(errors="replace")))  # anyone can write to a topic
        sys.stdout.flush()

    def write_rejections(self, rejections: Iterable[dict[str, str]]) -> None:
        for each in rejections:
            if self._as_table:
                print(printable(f"{each['key']}  {each.get('reason')}  {each['value'][:80]}"))
            else:
                print(json.dumps(each))
        sys.stdout.flush()


def show_reasoning(answer: dict[str, Any], sizes: dict[str, int]) -> None:
    """Each class's prior and probability, then the answer."""
    if "top" in answer:
        figures = Column("prior", justify="right"), Column("probability", justify="right")
        table = Table("class", *figures, box=None)
        for name, chance in answer["top"].items():
            table.add_row(
                printable(name), f"{sizes[name] / sum(sizes.values()):.4f}", f"{chance:.4f}"
            )
        console().print(table)
    _show_explanation(answer)
    console().print(f"answer: {printable(answer['label'] or answer['reason'])}", style="bold")


def _show_answer(answer: dict[str, Any]) -> None:
    shown = " ".join(str(value) for key, value in answer.items() if key not in PREDICTION_FIELDS)
    chance = f"{answer['probability']:.4f}" if "probability" in answer else ""
    others = (f"{name} {p:.4f}" for name, p in answer.get("top", {}).items())
    print(_row(shown, _verdict(answer), "  ".join([chance, *others])))
    _show_explanation(answer)


def _verdict(answer: dict[str, Any]) -> str:
    return str(answer.get("label") or f"({answer.get('reason')})")


def _row(shown: str, label: str, rest: str) -> str:
    shown, label = printable(shown), printable(label)
    if cell_len(shown) > _WIDTH:
        shown = (
            "…" + shown[-_WIDTH // 2 :] if "/" in shown else set_cell_size(shown, _WIDTH - 1) + "…"
        )
    label = set_cell_size(label, max(cell_len(label), 20))
    return f"{set_cell_size(shown, _WIDTH)}  {label}  {printable(rest)}".rstrip()


def _show_explanation(answer: dict[str, Any]) -> None:
    why = answer.get("explanation")
    if not why or why["against"] is None:
        return
    print(printable(f"  {why['margin']:+8.3f}  for {why['label']} against {why['against']}:"))
    for part in why["contributions"]:
        words = filter(None, (part["field"], part["family"], part["feature"]))
        print(printable(f"  {part['contribution']:+8.3f}    {'  '.join(words)}"))


def show_snapshot(facts: dict[str, Any]) -> None:
    format = "registered schemas or " * bool(facts["schema_registry"]) + facts["format"]
    lines = {
        "digest": facts["digest"],
        "records": f"{facts['records']:,}" + " (some from files)" * facts["files"],
        "keys": facts["keyed"]
        and "{keys:,} live, after {updates:,} updates and {erasures:,} erasures".format(**facts),
        "fields": ", ".join(f"{name} ({kind})" for name, kind in facts["fields"].items()),
        "label": facts["label"],
        "features": f"{facts['features']:,} in {facts['cells']:,} cells",
        "hash bits": facts["hash_bits"],
        "negative": facts["negative_cells"] and f"{facts['negative_cells']:,} cells",
        "window": facts["window"] and _window_line(facts),
        "weighting": "fitted" if facts["self_weighted"] else "textbook",
        "topic": facts["topic"] and f"{facts['topic']} ({format}, id {facts['topic_id']})",
        "offsets": ", ".join(
            f"{partition}: " + " ".join(f"[{start}, {end})" for start, end in ranges)
            for partition, ranges in facts["ranges"].items()
        ),
    }
    out = console()
    for name, value in lines.items():
        if value:
            out.print(f"{name:<10}{printable(value)}", soft_wrap=True)
    ranked = sorted(facts["classes"].items(), key=lambda item: -item[1])
    table = Table("class", Column("records", justify="right"), "", box=None, pad_edge=False)
    for name, size in ranked[:_CLASSES_SHOWN]:
        table.add_row(printable(name), f"{size:,}", Bar(max(ranked[0][1], 1), 0, size, width=30))
    out.print("", table)
    if len(ranked) > _CLASSES_SHOWN:
        out.print(f"and {len(ranked) - _CLASSES_SHOWN:,} more; --json lists all")


def show_top_features(by_class: dict[str, list[TopFeature]]) -> None:
    shares = (Column(heading, justify="right") for heading in ("in class", "elsewhere"))
    names = (Column(heading, overflow="fold") for heading in ("class", "field", "feature"))
    table = Table(*names, *shares, box=None, pad_edge=False)
    for label, features in by_class.items():
        for rank, each in enumerate(features):
            texts = map(printable, ("" if rank else label, each["field"], each["feature"]))
            table.add_row(*texts, f"{each['in_class']:.1%}", f"{each['elsewhere']:.1%}")
    console().print("", table, "")
    print("Each share is of records. In text, ^ and $ mark the start and the end.")


def _window_line(facts: dict[str, Any]) -> str:
    by = f" of {facts['event_time']}" * bool(facts["event_time"])
    span = f", from {facts['window_start']} to {facts['window_end']}" * bool(facts["window_end"])
    return f"{facts['window']}{by}{span}; {facts['late_records']:,} records came too late"


def show_topic(facts: dict[str, Any]) -> None:
    out = console()
    formats = ", ".join(f"{name} ({count:,})" for name, count in facts["formats"].items())
    out.print(f"{'topic':<10}{facts['topic']}, {facts['records']:,} records read", soft_wrap=True)
    out.print(f"{'format':<10}{formats}", soft_wrap=True)
    out.print(f"{'envelope':<10}{facts['envelope']}\n")
    columns = Column("path", overflow="fold"), "kind", Column("filled", justify="right"), "example"
    table = Table(*columns, box=None, pad_edge=False)
    for field in facts["fields"]:
        filled = f"{field['filled']:.0%}"
        table.add_row(printable(field["path"]), field["kind"], filled, printable(field["example"]))
    if facts["fields"]:
        out.print(table, "")
    for line in filter(None, [*facts["notes"], facts["command"]]):
        print(line)  # not wrapped, so that the command can be pasted
