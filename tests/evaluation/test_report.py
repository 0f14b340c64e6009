import io

import pytest
from matplotlib import font_manager
from PIL import Image
from rich.cells import cell_len
from rich.console import Console

from stream_nb.cli import plots, report
from stream_nb.errors import UsageError
from tests.evaluation.helpers import evaluated, noisy


def printed(evaluation):
    out = io.StringIO()
    report.show(evaluation, Console(file=out, width=80))
    return out.getvalue()


def test_the_report_shows_every_part():
    result = evaluated(noisy(300), compare=True)
    text = printed(result)
    for part in "Majority baseline", "precision", "Confusion", "stated", "complement":
        assert part in text
    assert f"{result.metrics.accuracy:.1%}" in text


@pytest.mark.parametrize("others", [0, 20])
def test_labels_stay_text_in_the_report(others):
    labels = ("[red]a[/b]", ":smile:", "\x1b[2J\n\u202e", *map(str, range(others)))
    text = printed(evaluated(noisy(1500, labels)))
    for label in "[red]a[/b]", ":smile:", r"\x1b[2J\n\u202e":
        assert label in text
    assert all(line.isprintable() for line in text.split("\n"))


def test_hundreds_of_long_labels_stay_readable():
    text = printed(evaluated(noisy(3000, [f"{'类别' * 40}{n}" for n in range(300)])))
    assert "Commonest mistakes" in text
    assert len(text.splitlines()) < 100
    assert max(map(cell_len, text.splitlines())) <= 80


def test_dollars_in_labels_start_no_formula(tmp_path):
    labels = (r"$\nonsense{$", "$5 to $10", "_low")
    plots.save(evaluated(noisy(200, labels), curve=True), tmp_path / "plot.svg")
    svg = (tmp_path / "plot.svg").read_text()
    assert all(f"<!-- {label} -->" in svg for label in labels)


@pytest.fixture
def stale_fonts(monkeypatch):
    """matplotlib's list of fonts, as if made before any other was installed."""
    fonts = [font for font in font_manager.fontManager.ttflist if font.name == "DejaVu Sans"]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", fonts)


def test_chinese_labels_are_drawn_with_a_font_that_has_them(tmp_path, caplog, stale_fonts):
    if not any("CJK" in path for path in font_manager.findSystemFonts()):
        pytest.skip("no Noto CJK font is installed")
    plots.save(evaluated(noisy(200, ("食物", "地名")), curve=True), tmp_path / "plot.svg")
    assert "CJK" in (tmp_path / "plot.svg").read_text()
    assert "no installed font" not in caplog.text


def test_a_label_that_no_font_has_gets_one_warning_and_a_plot(
    tmp_path, caplog, monkeypatch, stale_fonts
):
    (tmp_path / "broken.ttf").write_text("not a font")
    fonts = [str(tmp_path / "broken.ttf"), font_manager.findfont("DejaVu Sans")]
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda *_, **__: fonts)
    plots.save(evaluated(noisy(200, ("食物", "地名")), curve=True), tmp_path / "plot.png")
    assert Image.open(tmp_path / "plot.png").width > 1000
    assert caplog.text.count("no installed font") == 1


@pytest.mark.parametrize("file", ["plot.txt", "plot", "missing/plot.png"])
def test_a_plot_that_could_not_be_saved_is_refused_beforehand(tmp_path, file):
    with pytest.raises(UsageError, match="--plot"):
        plots.check(tmp_path / file)
