"""The section on the doses that were selected for each band, among the given strengths."""

from collections.abc import Iterator

import pandas as pd

from pkvpc.blocks import Block, Figure, Paragraph, Ref, Strong, Table
from pkvpc.formatting import capitalised, listed, plain, sentences, with_unit
from pkvpc.plots import populations as plots
from pkvpc.sections.common import caption
from pkvpc.sections.populations import mark_note, reference_label, short_name
from pkvpc.sections.scenario_text import UNCERTAINTY
from pkvpc.simulation.extrapolation import MARK
from pkvpc.simulation.trials.dose_selection import Criterion
from pkvpc.simulation.trials.special_populations import KEYS, SimulatedPopulations
from pkvpc.tables import populations as cells
from pkvpc.tables.cells import alignment
from pkvpc.tables.group_words import groups_phrase

_ROBUST = 0.8  # of the parameter sets: the text mentions a dose that fewer of them select
_NOTES = {
    "Ratio": "Ratio: geometric mean relative to that of the reference group. Within range: "
    "subjects within the 5th to 95th percentile of the reference group.",
    "Matching dose": "Matching dose: the dose with a ratio of 1, interpolated between strengths.",
    "Stability (%)": "Robustness: percentage of parameter sets with which the dose was preferred "
    "to the next lower and higher doses.",
}


def dose_selection(result: SimulatedPopulations) -> Iterator[Block]:
    """What each dose was selected for, a table of the doses, and plots of all the strengths."""
    if result.doses.empty:
        return
    rows = cells.labelled(result, result.doses, name_regimens=False)
    criteria = {
        (plan.group.population, name): criterion
        for plan in result.groups
        for name, criterion in plan.criteria.items()
    }
    searches = rows.groupby(["population", "regimen"], sort=False)
    figures = []
    for n, ((population, regimen), own) in enumerate(searches, start=1):
        criterion = criteria[population, regimen]
        figures.append(_figure(result, f"strengths-{n}", own, criterion))
        yield Paragraph(
            [
                Strong(f"{_subject(result, population, regimen)}. ") if len(searches) > 1 else "",
                f"{capitalised(_rule(result, criterion))} (",
                Ref(f"fig-strengths-{n}"),
                ", ",
                Ref("tbl-doses"),
                f"). {_finding(result, own, criterion)}",
            ]
        )
    wanted = dict.fromkeys(target for each in criteria.values() for target in each.attain)
    attained = {
        f"{capitalised(short_name(result, name))} (%)": rows[KEYS].merge(
            result.targets[result.targets["metric"] == name], how="left"
        )["share"]
        for name in wanted
    }
    table = cells.doses(rows, attained)
    notes = [text for column, text in _NOTES.items() if column in table]
    has_interval = rows["lower"].notna().any()
    matched = {short_name(result, name) for name in rows["metric"] if name}
    ratio = f"{capitalised(min(matched))} ratio" if len(matched) == 1 else "Ratio"
    units = {_dose_unit(result, *key) for key in criteria}
    matching = with_unit("Matching dose", units.pop() if len(units) == 1 else None)
    headings = [
        capitalised(regimen)
        + (f", by the ratio of {short_name(result, metric)}" if metric and len(matched) > 1 else "")
        for regimen, metric in rows[["regimen", "metric"]].to_numpy()
    ]
    yield Table(
        "doses",
        table,
        caption("Selected doses", result.run),
        notes=[sentences(*notes, UNCERTAINTY if has_interval else ""), *mark_note(rows)],
        align=alignment(table, left=("Group", "Selected dose")),
        heads={
            "Ratio": ratio + (" (90% CI)" if has_interval else ""),
            "Matching dose": matching,
            "Stability (%)": "Robustness (%)",
        },
        groups=headings if len(set(headings)) > 1 else (),
        data=result.doses,
        values=cells.ratio_values(rows).assign(
            amount=rows["amount"].map(plain, na_action="ignore"),
            matching=rows["matching"],
            name=rows["name"],
        ),
    )
    yield from figures


def _subject(result: SimulatedPopulations, population: str, regimen: str) -> str:
    """Name a population, and the regimen too if doses were selected for several of its regimens."""
    regimens = result.doses.loc[result.doses["population"] == population, "regimen"]
    return f"{population}, {regimen}" if regimens.nunique() > 1 else population


def _dose_unit(result: SimulatedPopulations, population: str, regimen: str) -> str:
    """The unit of a regimen's strengths, such as mg or mg/kg."""
    group = next(plan.group for plan in result.groups if plan.group.population == population)
    return result.vocabulary.amount(1, group.regimens[regimen].per).removeprefix("1 ")


def _rule(result: SimulatedPopulations, criterion: Criterion) -> str:
    """Say which strength is selected."""
    targets = listed(
        f"at least {100 * fraction:g}% of subjects met the target “{short_name(result, name)}”"
        for name, fraction in criterion.attain.items()
    )
    if not criterion.match:
        return f"the lowest dose was sought at which {targets}"
    return (
        f"the dose was sought at which the ratio of the geometric mean "
        f"{short_name(result, criterion.match)} to that of the reference group "
        f"({reference_label(result)}) was closest to 1 on the logarithmic scale"
        + (f", among those at which {targets}" if targets else "")
    )


def _finding(result: SimulatedPopulations, rows: pd.DataFrame, criterion: Criterion) -> str:
    """Say which doses were selected, where none was, and where the strengths do not reach."""

    def groups(chosen: pd.DataFrame) -> str:
        return groups_phrase(result, chosen[KEYS[:2]].to_numpy().tolist())

    def of(chosen: pd.DataFrame) -> str:
        return "" if len(chosen) == len(rows) else f" for {groups(chosen)}"

    found, lacking = rows[rows["amount"].notna()], rows[rows["amount"].isna()]
    by_dose = found.groupby(found["dose"].str.removesuffix(f" {MARK}"), sort=False)
    *doses, last = [f"{dose} for {groups(own)}" for dose, own in by_dose] or [""]
    selected = "; ".join([*doses, f"and {last}"]) if doses[1:] else ", and ".join([*doses, last])
    beyond = found[found["matching"].isna() & bool(criterion.match)]
    marked = found[found["is_marked"]]
    where = "" if len(marked) == len(found) else of(marked)
    return sentences(
        f"The selected dose was {selected}." if last else "",
        *(
            f"The selection{of(own)} was uncertain: {_doubt(result, own.iloc[0])} of the "
            "simulations with parameter uncertainty."
            for _, own in found[found["stability"] < _ROBUST].groupby("band", sort=False)
        ),
        f"No strength met the criterion for {groups(lacking)}." if len(lacking) else "",
        f"The matching dose{of(beyond)} lies outside the strengths that were tried."
        if len(beyond)
        else "",
        f"The selection{where} is an extrapolation beyond the analysis data."
        if len(marked)
        else "",
    )


def _doubt(result: SimulatedPopulations, row: pd.Series) -> str:
    """Say how often a selected dose was preferred, and which dose came next."""
    if pd.isna(row["runner_up"]):
        return (
            f"neither the dose nor those next to it met the criterion in {1 - row['stability']:.0%}"
        )
    per = result.regimens[row["population"], row["band"], row["regimen"]].per
    first, second = (result.vocabulary.amount(row[name], per) for name in ("amount", "runner_up"))
    return (
        f"{first} was preferred in {row['stability']:.0%} and {second} in "
        f"{row['runner_up_share']:.0%}"
    )


def _figure(
    result: SimulatedPopulations, name: str, doses: pd.DataFrame, criterion: Criterion
) -> Figure:
    """Plot what one regimen's dose was selected by, at every strength and for each band."""
    population, regimen = doses.iloc[0][["population", "regimen"]]
    goals = {target: 100 * fraction for target, fraction in criterion.attain.items()}
    panels = {
        target: f"{capitalised(short_name(result, target))} (% of subjects)" for target in goals
    }
    if match := criterion.match:
        goals = {match: 1.0, **goals}
        panels[match] = f"{capitalised(short_name(result, match))}, ratio to the reference group"
    marks = {
        band: result.extrapolations[key].marked(band) if key in result.extrapolations else band
        for band in doses["band"]
        if (key := (population, band, regimen))
    }
    tried = result.strengths.merge(doses[KEYS])
    tried = pd.concat([tried[tried["metric"] == metric] for metric in goals])
    drawn = tried.assign(
        panel=tried["metric"].map(panels),
        series=tried["band"].map(marks),
        value=tried["value"].where(tried["metric"] == match, 100 * tried["value"]),
    )
    lines = pd.DataFrame({"panel": [panels[each] for each in goals], "value": goals.values()})
    is_one = len(doses) == len(result.doses)
    which = "" if is_one else f": {_subject(result, population, regimen)}"
    return Figure(
        name,
        plots.strengths(drawn, lines, x=with_unit("Dose", _dose_unit(result, population, regimen))),
        caption(f"Exposure versus dose{which}", result.run),
        sentences(
            "Points: simulated doses, on a logarithmic axis. Rings: selected doses. Dashed line: "
            "target.",
            *mark_note(doses),
        ),
        data=tried,
    )
