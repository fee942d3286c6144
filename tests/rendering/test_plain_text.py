"""A user's words stay words in figures, in the comparison of runs and on the index page."""

import csv
from html.parser import HTMLParser
from pathlib import Path

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

import pkvpc
from pkvpc import plots, sections
from pkvpc.blocks import Figure
from pkvpc.errors import InputError
from pkvpc.evaluation.explain.flows import Arrow, Scheme
from pkvpc.evaluation.explain.layout import places
from pkvpc.opening import open_analysis
from pkvpc.rendering.index import index_page
from tests.documents import HOSTILE, lacking
from tests.made_run import CONTROL, edit, make_run, true_ofv

WORDS = "=1+1 $a_^$ *b* <i> #c {{< meta d >}}"
WITH_SEX = CONTROL.replace("S1 = V", "IF (SEX.EQ.1) CL = CL*1.000001\nS1 = V").replace(
    "CL (L/h)", f"{WORDS} (L/h)"
)
SETTINGS = {
    "title": f"Title {HOSTILE}",
    "dv": {"label": f"@Drug {WORDS}", "unit": "$u_^$"},
    "columns": {
        "WT": {"label": f"+Weight {WORDS}", "unit": "$v_^$"},
        "SEX": {"label": f"=Sex {WORDS}", "categories": {0: f"@Male {WORDS}", 1: "-2+3"}},
    },
    "parameters": {"THETA2": {"label": f"=V {HOSTILE}"}},
    "simulation.replicates": 20,
}


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags |= {tag, *dict(attrs)}

    def handle_data(self, data):
        self.text += data


def test_on_the_index_page_where_an_unfinished_run_has_no_ofv(tmp_path):
    path, listing = make_run(tmp_path, ofv=12.5), tmp_path / "run1.lst"
    listing.write_text(listing.read_text().partition("#TERM")[0])
    words = f'" onclick="a {WORDS} <b>&amp;'
    page = Page(
        index_page(
            pkvpc.compare(path).assign(run=f"Run {words}", description=words),
            {f"Run {words}": [Path('a" onclick="b/<b>.html')]},
            {f"Run {words}": [words]},
            {"other": InputError(words, remedy="None.")},
        )
    )
    assert (page.text.count(words), page.tags & {"b", "onclick"}) == (4, set())
    assert ("incomplete" in page.text, "12.5" in page.text) == (True, False)


def test_in_the_figures_that_write_within_their_panels(tmp_path):
    """As formulas, these words would raise when they are drawn."""
    run = open_analysis(run=make_run(tmp_path, control=WITH_SEX), settings=SETTINGS).run
    named = Scheme({1: "$w_^$"}, (Arrow(1, 0, "flow", "K"),), frozenset())
    drawn = [plots.diagram(named, places(named))]
    for part in (sections.covariate_effects, sections.covariate_screen):
        drawn += [block.plot for block in part(run) if isinstance(block, Figure)]
    assert len(drawn) == 4
    for plot in drawn:
        figure = plot.draw()
        FigureCanvasAgg(figure).draw()
        assert any("_^" in text.get_text() for text in figure.findobj(Text))


@pytest.mark.sweep
def test_in_every_format_and_csv_of_the_evaluation_and_the_comparison(tmp_path):
    runs = [make_run(tmp_path / name, control=WITH_SEX, ofv=true_ofv()) for name in "ab"]
    for path in list(runs[1].parent.glob("run1.*")):
        path.rename(path.with_stem("run2"))
    runs[1] = runs[1].with_stem("run2")
    edit(runs[1], "$PROBLEM", f";; 1. Based on: 1\n;; 2. Description: ={HOSTILE}\n$PROBLEM")
    options = {"to": "html,pdf,docx", "settings": SETTINGS}
    everywhere = [f"Title {HOSTILE}", f"Weight {WORDS}", f"=V {HOSTILE}"]
    for path in pkvpc.report(runs, template="comparison", output=tmp_path / "c", **options):
        assert lacking(path, [*everywhere, f"={HOSTILE}"]) == []
    for path in pkvpc.report(runs[0], output=tmp_path / "e", **options):
        own = [f"=Sex {WORDS}", f"@Male {WORDS}", f"; {WORDS} (L/h)", "$u_^$"]
        assert lacking(path, everywhere + own) == []
    texts = [path.read_text(encoding="utf-8") for path in tmp_path.glob("[ce]/*/*.csv")]
    cells = {cell for text in texts for row in csv.reader(text.splitlines()) for cell in row}
    assert {f"'={HOSTILE}", f"'@Male {WORDS}"} <= cells
    assert [cell for cell in cells if cell.startswith(("=", "@", "+W", "-2+"))] == []
