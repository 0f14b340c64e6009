"""Frames and series of pandas, Polars and Arrow, read by column. None of them is imported here."""

import sys
from itertools import pairwise
from typing import Any

import numpy as np

_FRAMES = {"polars": ("DataFrame",), "pyarrow": ("Table", "RecordBatch")}
_SERIES = {"polars": ("Series",), "pyarrow": ("Array", "ChunkedArray")}


def is_frame(xs: Any) -> bool:
    return _library(xs, _FRAMES) is not None or (hasattr(xs, "iloc") and xs.ndim == 2)


def is_series(xs: Any) -> bool:
    return _library(xs, _SERIES) is not None or (hasattr(xs, "iloc") and xs.ndim == 1)


def header(frame: Any) -> list[str]:
    names = frame.column_names if _library(frame, _FRAMES) == "pyarrow" else frame.columns
    return list(map(str, names))


def column(frame: Any, at: int) -> Any:
    match _library(frame, _FRAMES):
        case "polars":
            return frame.to_series(at)
        case "pyarrow":
            return frame.column(at)
    return frame.iloc[:, at]


def is_categorical(series: Any) -> bool:
    match _library(series, _SERIES):
        case "polars":
            return series.dtype.base_type().__name__ in ("Categorical", "Enum")
        case "pyarrow":
            return hasattr(series.type, "index_type")
    return bool(series.dtype.name == "category")


def values(series: Any, rows: slice = slice(None), gap: Any = "") -> list[Any]:
    """A null or NaN becomes an empty cell, as in a CSV file: no evidence, but no fault either."""
    match _library(series, _SERIES):
        case "polars":
            plain, gaps = _polars_values(series[rows])
        case "pyarrow":
            plain, gaps = _arrow_values(series[rows])
        case _:
            part = series.iloc[rows]
            plain, gaps = part.tolist(), part.isna()
    for at in np.flatnonzero(gaps).tolist():
        plain[at] = gap
    return plain


def _polars_values(part: Any) -> tuple[list[Any], Any]:
    if part.dtype.is_float():
        floats = part.to_numpy()
        return floats.tolist(), np.isnan(floats)
    return part.to_list(), part.is_null().to_numpy() if part.has_nulls() else ()


def _arrow_values(part: Any) -> tuple[list[Any], Any]:
    """numpy makes the values quickest, but would turn integers that have a gap into floats."""
    part = part.combine_chunks() if hasattr(part, "chunks") else part
    if is_categorical(part):
        part = part.cast(part.type.value_type)
    types = sys.modules["pyarrow"].types
    gaps = part.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    if types.is_integer(part.type):
        part = part.fill_null(0)
    elif hasattr(part, "value_lengths") and not types.is_map(part.type):  # some kind of list
        items, lengths = values(part.flatten(), gap=None), part.value_lengths().fill_null(0)
        ends = [0, *lengths.to_numpy().cumsum().tolist()]
        return [items[start:end] for start, end in pairwise(ends)], gaps
    elif types.is_nested(part.type) or types.is_temporal(part.type):
        return part.to_pylist(maps_as_pydicts="lossy"), gaps
    return part.to_numpy(zero_copy_only=False).tolist(), gaps


def _library(xs: Any, classes: dict[str, tuple[str, ...]]) -> str | None:
    for name, kinds in classes.items():
        module = sys.modules.get(name)
        if module and isinstance(xs, tuple(getattr(module, kind, ()) for kind in kinds)):
            return name
    return None
