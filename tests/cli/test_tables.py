import pytest

from stream_nb.cli.output import PredictionPrinter


@pytest.mark.parametrize(
    "line",
    [
        b"{oops\x1b[2J",
        b"{\xff",
        b'{"probability": "x"}',
        b'{"top": 3}',
        b'{"explanation": 1}',
    ],
)
def test_a_foreign_record_is_shown_as_text_and_the_table_goes_on(line, capsys):
    PredictionPrinter(as_table=True).write(
        line + b'\n{"id": 7, "label": "food", "probability": 0.5}\n'
    )
    *_, foreign, last = capsys.readouterr().out.splitlines()
    assert foreign.startswith("{")
    assert foreign.isprintable()
    assert last.split() == ["7", "food", "0.5000"]
