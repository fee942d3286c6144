"""Which points of a figure are identified, and as what."""

import json
from unittest import mock

import pandas as pd
import pytest
from plotnine import aes, coord_cartesian, facet_wrap, geom_point, ggplot, labs

from pkvpc.blocks import Figure
from pkvpc.rendering import page_points, points
from pkvpc.rendering.template import read_template
from pkvpc.resources import TEMPLATES
from tests.rendering.identified import located, unpacked
from tests.sections.everything import Collector
from tests.shared import CORPUS, corpus_runs

ROWS = pd.DataFrame(
    {"ID": [7.0, 8.0, 7.0], "subject": [1, 2, 3], "TIME": [1.0, 500.25, 900.0], "DV": [3, 2, 99]}
)


def test_a_moved_point_has_the_values_of_the_csv_file_and_a_repeated_id_its_number():
    plot = ggplot(ROWS.assign(TIME=[1.0, 2.0, 3.0]), aes("TIME", "DV")) + geom_point()
    plot += labs(x="</script>")
    zoomed = located(Figure("b", plot + coord_cartesian(ylim=(0, 5)), "", data=ROWS))
    figures, columns = unpacked(a=located(Figure("a", plot, "", data=ROWS)), b=zoomed)
    (panel,) = figures["a"]
    assert columns[panel["id"]] == ["7, no. 1", "8", "7, no. 3"]
    assert [(label, columns[at]) for label, at in panel["values"]] == [
        ("</script>", ["1", "500.25", "900"]),
        ("DV", ["3", "2", "99"]),
    ]
    first, second, third = map(int, columns[panel["x"]["places"]])
    assert second - first == pytest.approx(third - second, abs=1)
    assert columns[figures["b"][0]["id"]] == ["7, no. 1", "8"]
    with mock.patch.object(page_points, "_LEAST_ROOM", 10):
        assert unpacked(15_000_000, b=zoomed) == ({"b": None}, [])


@pytest.mark.parametrize(("x", "is_a_fit"), [("TIME", True), ("level", False)])
def test_a_lone_outlier_of_a_category_is_no_individual_fit(x, is_a_fit):
    plot = ggplot(ROWS[:2].assign(level="a"), aes(x, "DV")) + geom_point() + facet_wrap("subject")
    panels = json.loads(located(Figure("a", plot, "")))
    assert ["box" in panel for panel in panels] == [is_a_fit] * 2


def test_points_without_a_subject_are_left_alone():
    plot = ggplot(ROWS[["TIME", "DV"]], aes("TIME", "DV")) + geom_point()
    assert not points.has_records(points.identifiable(Figure("a", plot, "", data=plot.data)))


@pytest.mark.sweep
@corpus_runs()
def test_the_diagnostics_of_a_real_run_name_the_subjects_of_its_data(row):
    shown, names = Collector(), {}
    with mock.patch("pkvpc.rendering.document.Document", return_value=shown):
        for _, cell in read_template(TEMPLATES / "diagnostics.qmd").execution_order():
            exec(cell.code, names)
            if cell.declares_parameters:
                moved = CORPUS / row["data"] if "data-unresolved" in row["tags"] else None
                names |= {"run": CORPUS / row["run"], "data": moved}
                names |= {"settings": {"simulation.replicates": 20}}
    for figure in (each for each in shown.blocks if isinstance(each, Figure)):
        for panel in json.loads(located(figure) or "[]"):
            records = names["run"].records
            pairs = set(zip(panel["id"].split("\n"), panel["subject"].split("\n"), strict=True))
            known = set(zip(records.get("ID", records["subject"]), records["subject"], strict=True))
            assert {(float(name), float(number)) for name, number in pairs} <= known
