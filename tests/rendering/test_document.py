import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plotnine import aes, geom_point, ggplot, scale_y_log10

from pkvpc.blocks import Figure, Paragraph, Table
from pkvpc.errors import InputError, SettingsError
from pkvpc.rendering import kernel, markup
from pkvpc.rendering.document import Document
from pkvpc.settings.schema import Settings


@pytest.fixture
def doc(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel, "session", kernel.Session(tmp_path, jobs=1))
    return Document()


def test_results_add_up_as_strict_json(doc, tmp_path):
    doc.record({"a": np.array([1.5, np.nan]), "b": {"n": np.int64(2), "ok": np.True_}})
    doc.record({"c": pd.DataFrame({"x": [np.inf]}), "d": (pd.NA, "text")})
    assert json.loads((tmp_path / "results.json").read_text()) == {
        "a": [1.5, None],
        "b": {"n": 2, "ok": True},
        "c": [{"x": None}],
        "d": [None, "text"],
    }


def test_a_tables_file_holds_the_unrounded_data_under_a_safe_name(doc, tmp_path):
    cells, data = pd.DataFrame({"CL": ["1.23"]}), pd.DataFrame({"cl": [1.23456]})
    doc.show([[Table("../CL/F", cells, "Caption", data=data)]])
    assert (tmp_path / "tables/CL-F.csv").read_text() == "cl\n1.23456\n"


def test_two_tables_cannot_share_a_file(doc):
    with pytest.raises(InputError, match="two tables named"):
        doc.show(Table(name, pd.DataFrame({"a": ["1"]}), "Caption") for name in ("eta", "ETA"))


def test_bare_text_is_not_a_block(doc):
    with pytest.raises(TypeError, match="not a str"):
        doc.show("text")


@given(st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn"])))
def test_text_travels_as_hex(text):
    assert bytes.fromhex(markup.markdown(Paragraph(text)).split('"')[1]).decode() == text


@pytest.fixture
def shown(doc, monkeypatch):
    """The words that blocks come to under some settings, and the plots that would be drawn."""

    def shown(*blocks, **settings):
        texts, plots = [], []
        monkeypatch.setattr(kernel, "settings", Settings(**settings))
        monkeypatch.setattr(
            "IPython.display.display", lambda data, raw: texts.extend(data.values())
        )
        monkeypatch.setattr(doc._pool, "add", lambda plot, path: plots.append(plot))
        doc.show(*blocks)
        return markup.words("".join(texts)), plots

    return shown


POINTS = pd.DataFrame({"ID": [4711, 4711, 4712], "x": [1.0, 2, 3], "y": [1.0, 10, 100]})
PLOT = ggplot(POINTS, aes("x", "y")) + geom_point() + scale_y_log10()


def test_a_figure_is_restyled_by_name_or_pattern(shown):
    styles = {"fit-*": {"y_limits": [2, 50], "height": 2}, "fit-a": {"x_label": "Hours"}}
    figures = [Figure(name, PLOT, "Caption") for name in ("fit-a", "other")]
    text, (restyled, other) = shown(figures, figures=styles)
    drawn = restyled.draw()
    assert 10 ** np.array(drawn.axes[0].get_ylim()) == pytest.approx([2, 50], rel=0.2)
    assert (drawn.get_figheight(), restyled.labels.x) == (2, "Hours")
    assert (other.theme, other.labels.x) == (PLOT.theme, PLOT.labels.x)
    assert text.count("The y axis is set to 2 to 50") == 1
    with pytest.raises(SettingsError, match="logarithmic"):
        shown(Figure("fit-b", PLOT, "Caption"), figures={"fit-b": {"y_limits": [0, 50]}})


def test_subject_level_content_reaches_neither_the_text_nor_any_file(shown, doc, tmp_path):
    text, plots = shown(
        Figure("cloud", PLOT, "Points.", data=POINTS),
        Figure("lines", PLOT + aes(group="ID"), "Profiles."),
        Figure("marked", PLOT, "Fits.", subject_level=True),
        Table("outliers", POINTS.astype(str), "Outliers."),
        Paragraph("Worst for ID 4711, and subjects 4711 and 4712, of 2 subjects."),
        subject_level=False,
    )
    doc.record({"flags": ["High for subject 4712."], "worst": POINTS})
    assert (len(plots), text.count("Withheld"), "of 2 subjects" in text) == (1, 3, True)
    assert "471" not in text + "".join(path.read_text() for path in tmp_path.rglob("*.*"))
