"""What River asks of a classifier, with no need for River to be installed."""

import copy
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING, Any, Self

from stream_nb.errors import UsageError
from stream_nb.settings import KINDS, PredictionOptions, ReadOptions, Schema, ScoringOptions
from stream_nb.state import ModelState


class RiverConventions:
    """The parameters are those of the constructor's signature, so a new one needs no word here."""

    _supervised = _multiclass = True
    _is_stochastic = False
    _mutable_attributes: frozenset[str] = frozenset()

    def _settings(self) -> tuple[Schema, ReadOptions, ScoringOptions, PredictionOptions]:
        raise NotImplementedError

    def _read[Result](self, read: Callable[[ModelState], Result]) -> Result:
        raise NotImplementedError

    def _options(self) -> dict[str, Any]:
        """The settings as the constructor takes them, with the fields in the order of a row."""
        schema, reading, _, prediction = settings = self._settings()
        options = {
            each.name: getattr(part, each.name) for part in settings for each in fields(part)
        }
        options["classes"] = reading.classes and list(reading.classes)
        options["threshold"] = dict(prediction.threshold) or None
        return options | {field.kind: list(schema.named(field.kind)) for field in schema.fields}

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """An untrained model with these options, changed by any `new_params`."""
        if not include_attributes:
            return type(self)(**copy.deepcopy(self._get_params() | (new_params or {})))
        if new_params:
            raise UsageError("a clone that keeps its counts keeps its options too: use load")
        return copy.deepcopy(self)

    def mutate(self, new_attrs: dict[str, Any]) -> None:
        for name in new_attrs:
            raise UsageError(f"{name!r} is not a mutable attribute: use clone, or save and load")

    def __ror__(self, before: Any) -> Any:
        from river.compose import Pipeline

        return Pipeline(before, self)

    def _get_params(self) -> dict[str, Any]:
        options = self._options()
        params: dict[str, Any] = {}
        for name, parameter in inspect.signature(type(self)).parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                params |= {kind: names for kind, names in options.items() if kind in KINDS}
            elif parameter.kind is not parameter.VAR_POSITIONAL:
                params[name] = options[name] if name in options else getattr(self, name)
        return params

    if not TYPE_CHECKING:  # where it would hide every misspelled attribute

        def __getattr__(self, name: str) -> Any:
            """River reads a model's parameters as its attributes."""
            known = () if name.startswith("_") else inspect.signature(type(self)).parameters
            if name in known and name in (options := self._options()):
                return options[name]
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """River's tools ask `isinstance(model, Classifier)`, which reads this.

        So the answer is yes whether River is imported before or after the model is made.
        """
        classifier = getattr(sys.modules.get("river.base"), "Classifier", None)
        kind: type = type(self)
        return _also(kind, classifier) if classifier else kind

    def __reduce__(self) -> tuple[Any, ...]:
        """As the class that any process can import."""
        kind = getattr(type(self), "_without_river", type(self))
        return object.__new__, (kind,), self.__getstate__()

    @property
    def _tags(self) -> set[str]:
        return {"text input"} if set(self._get_params()) & set(KINDS) == {"text"} else set()

    @property
    def _raw_memory_usage(self) -> int:
        return self._read(_memory_of)

    @property
    def _memory_usage(self) -> str:
        from river.utils.pretty import humanize_bytes

        return humanize_bytes(self._raw_memory_usage)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        """A model reads only the fields that it names, so it names those of River's checks."""
        from river.datasets import ImageSegments, Phishing

        (first, _), (second, _) = next(iter(Phishing())), next(iter(ImageSegments()))
        yield {"number": [*first, *second, "a", "b", "c"]}

    def _unit_test_skips(self) -> set[str]:
        # These want a series and a frame back. Ours are lists, whatever held the records.
        skips = {
            "check_predict_many_matches_predict_one",
            "check_predict_proba_many_matches_predict_proba_one",
        }
        # Its record has the fields a, b and c, and one with none of a model's is an error.
        if not (self._tags or {"a", "b", "c"} & set(self._settings()[0].names)):
            skips.add("check_learn_one_constant")
        return skips


@cache
def _also(kind: type, classifier: type) -> type:
    if issubclass(kind, classifier):
        return kind
    namespace = {"__module__": kind.__module__, "__doc__": kind.__doc__, "_without_river": kind}
    return types.new_class(kind.__name__, (kind, classifier), {}, lambda own: own.update(namespace))


def _memory_of(state: ModelState) -> int:
    """Of the counts and the sample, without room that has never been touched."""
    parts = [state.model.statistics, *(state.window.inside() if state.window else ())]
    return sum(
        each.table.store.size + _bytes_of((each.sums, each.sample.inputs())) for each in parts
    )


def _bytes_of(value: Any) -> int:
    return sum(map(_bytes_of, value)) if isinstance(value, tuple) else getattr(value, "nbytes", 0)
