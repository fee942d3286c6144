"""The report and the command follow the endpoint."""

import pandas as pd
from typer.testing import CliRunner

from pkvpc.blocks import Figure, Notice, Paragraph, Table
from pkvpc.cli import app
from pkvpc.opening import open_analysis
from pkvpc.sections import checks, fit
from tests.outcome_models import MODELS, make, study, write
from tests.sections.everything import check_references

FEW = {"simulation.replicates": 100}


def blocks_of(path):
    analysis = open_analysis(run=path, settings=FEW)
    parts = (checks.vpc_methods, checks.vpc_figures, checks.calibration, checks.vpc_tables)
    blocks = [block for part in (*parts, checks.npde) for block in part(analysis)]
    check_references(blocks)
    return analysis, blocks + fit.residuals(analysis.run)


def named(blocks, kind):
    return {block.name: block for block in blocks if isinstance(block, kind)}


def test_a_markov_run_gets_its_checks_and_no_residuals(tmp_path):
    analysis, blocks = blocks_of(make(tmp_path, "markov", truth={3: 0}))
    figures = named(blocks, Figure)
    assert list(figures) == [
        "vpc-proportions",
        "vpc-proportions-dose",
        "vpc-transitions",
        "calibration",
    ]
    assert not any(isinstance(block, Notice) for block in blocks)
    # The data have no memory, so they leave a state far more often than the model does.
    data = figures["vpc-transitions"].data
    assert set(data.loc[data["stat"] == "from_1_to_0", "outside"]) == {"above"}
    marked = named(blocks, Table)["vpc-transitions"].cells["Observed"].str.endswith("*").sum()
    assert (
        marked == (data["outside"][data["stat"].isin(["from_0_to_1", "from_1_to_0"])] != "").sum()
    )
    assert any(f"{marked} of the 14" in str(b.text) for b in blocks if isinstance(b, Paragraph))
    assert len(analysis.results()["outcome_checks"]) == 4
    for figure in figures.values():
        figure.plot.save(tmp_path / "figure.png", dpi=30, verbose=False)


def test_an_outcome_that_cannot_be_simulated_is_refused_in_its_place(tmp_path):
    path = write(tmp_path, MODELS["binary"], study(MODELS["binary"], subjects=10).assign(DV=1))
    (notice,) = (block for block in blocks_of(path)[1] if isinstance(block, Notice))
    assert "placeholder" in notice.text


def test_the_command_draws_repeated_events(tmp_path):
    files = [tmp_path / name for name in ("vpc.png", "vpc.csv")]
    arguments = [
        "vpc",
        make(tmp_path, "rtte", subjects=30),
        "--events",
        2,
        "-P",
        "simulation.replicates=20",
    ]
    done = CliRunner().invoke(app, list(map(str, [*arguments, "-o", files[0], "--csv", files[1]])))
    assert done.exit_code == 0, done.output
    assert files[0].read_bytes().startswith(b"\x89PNG")
    first = pd.read_csv(files[1]).groupby("stat").first()
    assert first.index.tolist() == ["event_1", "event_2"]
    assert first["n_risk"]["event_1"] == 30
