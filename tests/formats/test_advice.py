import sys

from stream_nb.formats.advice import suggest_options
from stream_nb.settings import ReadOptions


def test_advice_names_the_format_when_another_is_in_force():
    record = b'{"text": "pear", "label": "food", "": 1}'
    advice = suggest_options([record], ReadOptions(format="text"))
    assert advice.endswith("try --text text --label label --format json")


def test_no_depth_of_nesting_breaks_the_advice():
    for depth in range(sys.getrecursionlimit()):
        assert suggest_options(
            [b'{"a":1,"b":' + b"[" * depth + b"1" + b"]" * depth + b"}"], ReadOptions()
        )
