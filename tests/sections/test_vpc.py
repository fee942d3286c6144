"""The VPC's figure, table and report section."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from pkvpc.blocks import Figure, Heading, Notice
from pkvpc.plots.vpc import vpc as plot
from pkvpc.predictive.api import vpc
from pkvpc.sections import vpc as section
from pkvpc.sections.vpc_method import methods
from pkvpc.settings.schema import Settings
from pkvpc.tables.vpc import vpc as table
from tests.vpc_studies import study, vpcs, write_study

RECORDS, SIMULATED = study()
pytestmark = pytest.mark.filterwarnings("error::plotnine.exceptions.PlotnineWarning")


@pytest.fixture
def given(tmp_path):
    return write_study(tmp_path, RECORDS, SIMULATED)


def drawn(figure, geom):
    return [layer.geom.data for layer in figure.layers if type(layer.geom).__name__ == geom]


def test_the_figure_draws_the_result_and_flags_few_replicates(given):
    too_thin = plot(vpc(**given, stratify="DOSE"))
    assert set(pd.concat(drawn(too_thin, "geom_ribbon"))["stat"]) == {"p50"}
    result = vpc(**given, stratify="DOSE", pi=80)
    figure = plot(result)
    bands = pd.concat(drawn(figure, "geom_ribbon"))
    assert sorted(bands["sim_hi"]) == sorted(result.bands["sim_hi"])
    assert len(drawn(figure, "geom_point")[0]) == 48
    assert drawn(figure, "geom_vline")[0]["x"].tolist() == [0, 0]
    assert "fewer than 500 replicates (30)" in figure.labels.caption
    assert len(figure.draw().axes) == 2
    assert figure.theme.T.is_blank("legend_title")
    assert all("obs" in layer for layer in drawn(plot(result, points=False), "geom_point"))


def test_a_label_is_never_read_as_mathematics(tmp_path):
    result = vpc(**write_study(tmp_path, RECORDS.assign(ARM="$a_^$"), SIMULATED), stratify="ARM")
    plot(result).save(tmp_path / "vpc.png", dpi=30, verbose=False)
    assert list(result.panels.values()) == ["ARM: $a_^$"]


def test_a_single_bin_with_many_doses_is_drawn(tmp_path):
    records = RECORDS.assign(II=RECORDS["MDV"], ADDL=7 * RECORDS["MDV"])
    figure = plot(vpc(**write_study(tmp_path, records, SIMULATED), bins=[0, 8]))
    assert len(drawn(figure, "geom_rug")[0]) == 8
    assert len(pd.concat(drawn(figure, "geom_rect"))) == 3
    assert figure.draw().axes


def test_what_an_axis_cannot_show_is_counted(tmp_path):
    records, simulated = study(subjects=40)
    records.loc[[1, 2], "DV"] = [-1, 1e5]
    lowered = [frame.assign(DV=frame["DV"] - 1) for frame in simulated]
    results = vpcs(**write_study(tmp_path, records, lowered))
    linear, log = (block for block in section.figures(results) if isinstance(block, Figure))
    assert "Beyond the axes: 1 observation (counted" in linear.note
    assert "2 observations (1 of them ≤ 0" in log.note
    assert "and part of" in log.note
    assert not log.plot.labels.caption
    assert "2 observations" in plot(results[0], log_y=True).labels.caption
    assert np.isfinite(log.plot.draw().axes[0].get_ylim()).all()


@pytest.mark.parametrize(
    ("closed", "expected"), [("right", ["[0, 3]", "(3, 9]"]), ("left", ["[0, 3)", "[3, 9]"])]
)
def test_the_table_shows_which_edges_a_bin_holds(given, closed, expected):
    assert table(vpc(**given, bins=[0, 3, 9], closed=closed)).cells["Bin"].tolist() == expected


def test_the_table_marks_percentiles_outside_their_bands(tmp_path):
    records = RECORDS.assign(DV=np.where(RECORDS["TIME"] == 8, 500, RECORDS["PRED"]))
    result = vpc(**write_study(tmp_path, records, SIMULATED), correction="none")
    medians = table(result).cells["Median"].tolist()
    assert (medians[0], medians[-1]) == ("14.8", "500*")


def test_captions_stand_alone_and_the_method_names_the_settings(given):
    results = vpcs(**given, settings=Settings(group_by="DOSE", vpc={"bins": [0, 3, 5]}))
    figures = [block for block in section.figures(results) if isinstance(block, Figure)]
    assert [figure.name for figure in figures[:2]] == ["vpc-time", "vpc-time-log"]
    for fact in ("30 simulated data sets", "10th, 50th and 90th", "95%", "0, 3, 5"):
        assert fact in figures[0].note
    assert "12 observations outside the bins" in figures[0].note
    how, correction, hint = (str(paragraph.text) for paragraph in methods(results))
    assert "Y × M / PRED" in correction
    assert "bergstrand2011" in correction
    assert "by DOSE." in how
    assert "read from simtab" in how
    assert "vpc.bins" in hint
    assert [each.name for each in section.tables(results)] == ["vpc-time", "vpc-time-dose"]
    assert section.main_figure(results[0]).plot.theme.getp("figure_size") == (6.5, 2.8)


def test_each_endpoint_gets_a_heading_or_a_reason(tmp_path):
    records = RECORDS.assign(DVID=RECORDS["ID"] % 3, BLQ=(RECORDS.index == 1) * 1)
    blocks = section.figures(vpcs(**write_study(tmp_path, records, SIMULATED)))
    assert [b.text for b in blocks if isinstance(b, Heading)] == ["DV, DVID 0", "DV, DVID 2"]
    assert isinstance(blocks[0], Notice)
    assert "DVID 1" in blocks[0].text


def test_an_uncorrected_figure_stops_at_the_limit(given):
    result = vpc(**given, correction="none", settings=Settings(dv={"lloq": 3}))
    bands = drawn(plot(result), "geom_ribbon")[0]
    assert result.bands["sim_lo"].min() < 3 == bands["sim_lo"].min()
    _, linear, *_, share = section.figures([result])
    assert "below the LLOQ (3) kept their rank" in linear.note
    assert share.data["obs"].iloc[-1] == (RECORDS.query("TIME == 8")["DV"] < 3).mean()
    assert share.plot.draw().axes


def test_bins_that_crowd_the_start_get_a_square_root_axis(tmp_path):
    records, simulated = study(subjects=24, times=(0.1, 0.2, 0.5, 1, 20))
    figure = plot(vpc(**write_study(tmp_path, records, simulated), stratify="DOSE"))
    assert figure.labels.x == "Time, square-root scale"
    assert {"0", "20"} <= {label.get_text() for label in figure.draw().axes[0].get_xticklabels()}


@pytest.mark.parametrize(
    ("style", "legend"),
    [
        ("ci", {"Observed median", "Simulated 10th and 90th, 95% PI"}),
        ("percentile", {"Observed 10th and 90th percentiles", "Simulated median"}),
        ("scatter", {"Simulated 80% prediction interval", "Simulated median"}),
    ],
)
def test_each_style_names_what_it_draws(given, style, legend):
    figure = plot(vpc(**given, style=style, lloq=1, correction="none"), log_y=True)
    assert legend <= {text.get_text() for text in figure.draw().findobj(Text)}
    assert len(drawn(figure, "geom_ribbon")) == {"ci": 2, "percentile": 0, "scatter": 1}[style]


def test_side_by_side_has_its_limits_on_the_uncorrected_side_only(given):
    result = vpc(**given, side_by_side=True, stratify="DOSE", lloq=1, uloq=25)
    figure = plot(result)
    assert len(figure.draw().axes) == 4
    assert set(drawn(figure, "geom_hline")[0]["panel"]) == {
        f"DOSE: {n}, Uncorrected" for n in (10, 30)
    }
    assert len(set(table(result).groups)) == 4
    names = [block.name for block in section.figures([result]) if isinstance(block, Figure)]
    assert names[-2:] == ["vpc-time-dose-blq", "vpc-time-dose-alq"]


def test_a_binless_check_has_ribbons_and_says_so(given):
    result = vpc(**given, binning="binless")
    assert len(pd.concat(drawn(plot(result), "geom_ribbon"))) == len(result.bands)
    assert "quantile regression" in str(methods([result])[0].text)
    assert table(result).cells["At"].tolist() == ["1", "2", "4", "8"]


def test_a_late_sample_counts_in_its_bin_but_does_not_stretch_the_axis(tmp_path):
    records, simulated = study(subjects=40)
    records.loc[4, "TIME"] = 50
    result = vpc(**write_study(tmp_path, records, simulated, columns=["ID", "MDV", "DV"]))
    view = result.view(log_y=False)
    assert (result.bands["n"].iloc[-1], result.bands["bin_hi"].max() > 50) == (40, True)
    assert (view.n_far, result.x_end) == (1, 8)


def test_endpoints_named_in_any_script_get_files_of_their_own(tmp_path):
    records = RECORDS.assign(DVID=np.where(RECORDS["ID"] % 2, "α", "β"))
    results = vpcs(**write_study(tmp_path, records, SIMULATED))
    assert len({result.name for result in results}) == 2
