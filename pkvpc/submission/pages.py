"""The blocks of the define file and of the reviewer's guide, from the facts of a package."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from pkvpc.blocks import (
    Block,
    Bullets,
    Heading,
    Inline,
    Notice,
    Paragraph,
    Ref,
    Table,
    TitlePage,
    Verbatim,
)
from pkvpc.formatting import listed, sentences
from pkvpc.submission.contents import DATASETS, PROGRAMS, RESULTS, STUDY

Facts = Mapping[str, Any]

_COVER = {
    "sponsor": "Sponsor",
    "compound": "Compound",
    "study": "Study",
    "report_version": "Version",
}
_FOLDERS = {
    DATASETS: "Data sets and the define file",
    PROGRAMS: "Control streams, output, settings, text and this guide",
    RESULTS: "The numbers of the report's tables and figures",
}
_MOST_EDITS = 40  # of one kind in one file, beyond which only their lines are given


def read_facts(path: str) -> Facts:
    """Read the facts that `pkvpc.package` wrote for the templates."""
    return json.loads(Path(path).read_bytes())


def title_page(facts: Facts, kind: str) -> TitlePage:
    """The cover of a document of the `kind` "Define file" or "Reviewer's guide"."""
    cover = facts["cover"]
    reports = listed(report["name"] for report in facts["reports"])
    return TitlePage(
        title=cover.get("title") or kind,
        subtitle=kind if "title" in cover else "",
        facts={name: cover[key] for key, name in _COVER.items() if key in cover}
        | {"Report": reports},
        header=" · ".join(filter(None, [cover.get("compound"), kind])),
    )


def _table(
    name: str,
    caption: str,
    columns: Mapping[str, float],
    rows: Iterable[Sequence[object]],
    **options: Any,
) -> Table:
    """A table of text, whose `columns` are its headings with their relative widths."""
    cells = pd.DataFrame([list(map(str, row)) for row in rows], columns=list(columns))
    return Table(
        name, cells, caption, align="l" * len(columns), widths=[*columns.values()], **options
    )


def data_sets(facts: Facts) -> Iterator[Block]:
    """The list of data sets, and a warning of any variables without a label."""
    yield Paragraph(
        [
            "Each data set in ",
            Ref("tbl-data-sets"),
            " is provided as a SAS transport file of version 5 and as a CSV file with the same "
            "values. Both hold every record and every column of the input file, which is the file "
            "that the programs read. A null field of the input file is a missing value in both; "
            "NONMEM reads it as zero unless $DATA says otherwise.",
        ]
    )
    rows = (
        (
            each["name"].upper(),
            each["label"],
            f"{each['records']:,}",
            len(each["variables"]),
            f"{each['name']}.xpt, {each['name']}.csv",
            each["source"],
        )
        for each in facts["data_sets"]
    )
    columns = {"Data set": 1.2, "Description": 3, "Records": 1, "Variables": 1, "Files": 1.5}
    yield _table("data-sets", "Data sets.", columns | {"Input file": 2}, rows)
    for each in (each for each in facts["data_sets"] if each["unlabelled"]):
        text = f"{listed(each['unlabelled'])}. A final package needs a label for every variable."
        yield Notice(f"Variables of {each['name'].upper()} without a label", text, "warning")


def variables(facts: Facts) -> Iterator[Block]:
    """A chapter for each data set: its records, its variables, and what had to be mapped."""
    for each in facts["data_sets"]:
        name, key = each["name"].upper(), each["name"]
        yield Heading(f"Data set {name}", level=1, name=f"data-{key}")
        mapped: list[Inline] = (
            [Ref(f"tbl-mapped-{key}"), " gives what was changed to fit the transport format."]
            if each["mapped"]
            else ["No name, label or value had to be changed to fit the transport format."]
        )
        described: list[Inline] = [
            "The variables are described in ",
            Ref(f"tbl-variables-{key}"),
            ". ",
        ]
        yield Paragraph([*described, *mapped])
        if each["notes"]:
            yield Bullets(each["notes"])
        rows = (
            (
                entry["name"],
                ". ".join(filter(None, [entry["label"] or "[no label]", entry["description"]])),
                entry["unit"],
                entry["type"],
                entry["codes"].replace(" = ", "\xa0=\xa0"),
                entry["role"],
            )
            for entry in each["variables"]
        )
        columns = {"Variable": 1.2, "Label": 2.4, "Unit": 1, "Type": 0.8, "Codes": 2.5, "Role": 2.2}
        note = "Num, numeric; Char, text of up to that many characters."
        yield _table(f"variables-{key}", f"Variables of {name}.", columns, rows, notes=[note])
        if each["mapped"]:
            yield _table(
                f"mapped-{key}",
                f"Names, labels and values of {name} that were changed.",
                {"Variable": 1.2, "Changed": 1, "Original": 4, "In the data set": 4},
                each["mapped"],
                notes=[
                    "The format holds names of 8, labels of 40 and texts of 200 ASCII characters. "
                    "A text that a spreadsheet would take for a formula starts with an apostrophe."
                ],
            )


def overview(facts: Facts) -> Iterator[Block]:
    """What the package holds and in which folders, and what a reviewer should know of its runs."""
    reports = [report["name"] for report in facts["reports"]]
    yield Paragraph(
        [
            f"This package holds the data, programs and output behind the "
            f"report{'s' if reports[1:] else ''} {listed(reports)}, in the folders of ",
            Ref("tbl-folders"),
            ". The data sets and their variables are described in define.pdf.",
        ]
    )
    columns = {"Folder": 1.0, "Content": 2.5}
    yield _table("folders", f"Folders under {STUDY}.", columns, _FOLDERS.items())
    if facts["notes"]:
        yield Bullets(facts["notes"])


def software(facts: Facts) -> Iterator[Block]:
    """The programs and libraries, with their versions."""
    uses_psn = any("PsN" in step["program"] for step in facts["steps"])
    yield Paragraph(
        [
            Ref("tbl-software"),
            sentences(
                " lists the software. The libraries are those with which pkvpc made the report "
                "and this package.",
                "The version of PsN is not in the files that were read." if uses_psn else "",
            ),
        ]
    )
    yield _table(
        "software", "Software versions.", {"Software": 1, "Version": 1}, facts["software"].items()
    )


def steps(facts: Facts) -> Iterator[Block]:
    """The order of execution, with the inputs and outputs of each step."""
    yield Paragraph([Ref("tbl-steps"), " gives the steps in an order in which they can be run."])
    rows = (
        (n, each["title"], each["program"], ", ".join(each["inputs"]), ", ".join(each["outputs"]))
        for n, each in enumerate(facts["steps"], start=1)
    )
    columns = {"Step": 0.5, "Task": 2.4, "Program": 1.3, "Inputs": 2.4, "Outputs": 3.2}
    yield _table("steps", "Order of execution, with inputs and outputs.", columns, rows)


def reproduction(facts: Facts) -> Iterator[Block]:
    """The commands that check the package, unpack it, and make the reports."""
    own = " --run-template" * any(report["has_own_template"] for report in facts["reports"])
    yield Paragraph(
        "The following command verifies the checksums, reads each transport file back against its "
        "CSV file, and computes the numbers of the report again from the package alone. It reads "
        "the results of fits, bootstraps and covariate searches, and does not repeat those. DIR is "
        "the folder that holds m5."
    )
    yield Verbatim(f"pkvpc package --check DIR{own}")
    yield Paragraph(
        [
            "The programs expect their files under the working names in ",
            Ref("tbl-files"),
            ". The following commands copy them to a folder under those names, and make the "
            "report there. Each control stream can then be run in its own subfolder.",
        ]
    )
    commands = [" \\\n  ".join(report["command"]) for report in facts["reports"]]
    yield Verbatim("\n".join(["pkvpc package --unpack DIR -o work", "cd work", *commands]))


def files(facts: Facts) -> Iterator[Block]:
    """What each file is. Those with the numbers of one table or figure are listed by `exhibits`."""
    described = [each for each in facts["files"] if each["description"]]
    order = list(_FOLDERS)
    described.sort(key=lambda each: order.index(str(PurePosixPath(each["name"]).parent)))
    paths = [PurePosixPath(each["name"]) for each in described]
    yield Paragraph(
        [
            Ref("tbl-files"),
            f" describes each file. The CSV files in {RESULTS} are listed in ",
            Ref("sec-exhibits"),
            ".",
        ]
    )
    yield _table(
        "files",
        "Files of the package.",
        {"File": 3, "Content": 3.3, "Working name": 3.4},
        (
            (path.name, each["description"], ", ".join(each["places"]))
            for path, each in zip(paths, described, strict=True)
        ),
        groups=[str(path.parent) for path in paths],
    )


def exhibits(facts: Facts) -> Iterator[Block]:
    """For each report, the step behind each table and figure, and the file of its numbers."""
    for number, report in enumerate(facts["reports"], start=1):
        if not report["exhibits"]:
            yield Paragraph(f"The report {report['name']} has no tables or figures.")
            continue
        yield Paragraph(
            [
                f"The tables and figures of the report {report['name']} were made in step "
                f"{report['step']}. ",
                Ref(f"tbl-exhibits-{number}"),
                " gives the steps whose results each of them shows.",
            ]
        )
        yield _table(
            f"exhibits-{number}",
            f"Sources of the tables and figures of the report {report['name']}.",
            {"Number": 1.0, "Caption": 3.9, "Source": 1.4, f"Numbers in {RESULTS}": 3.3},
            (each.values() for each in report["exhibits"]),
        )


def edits(facts: Facts) -> Iterator[Block]:
    """Each line in which a copy differs from its original."""
    rows = [row for each in facts["files"] for row in _edit_rows(each)]
    yield Paragraph(
        [
            "The originals were not changed. In the copies, $DATA names the data file of the "
            "package, and licence lines, user names and absolute paths were removed. ",
            Ref("tbl-edits"),
            " lists each edit. An edited file is in UTF-8 with Unix line ends; any other is a copy "
            "byte for byte, unpacked if it was compressed. The copies gave the same numbers in the "
            "report as the originals.",
        ]
    )
    columns = {"File": 2.4, "Line": 0.7, "Concerns": 1.4, "The copy has": 5}
    yield _table("edits", "Edits to the copies.", columns, rows)


def _edit_rows(file: Facts) -> Iterator[tuple[str, object, str, str]]:
    name, by_kind = PurePosixPath(file["name"]).name, dict[str, list[int]]()
    for number, edit in enumerate(file["edits"]):
        if number < _MOST_EDITS:
            yield name, edit["line"] or "", edit["kind"], edit["result"][:300]
        else:
            by_kind.setdefault(edit["kind"], []).append(edit["line"])
    for kind, lines in by_kind.items():
        yield name, "", kind, f"The same kind of edit on {_ranges(lines)}"


def _ranges(lines: Sequence[int]) -> str:
    """Word line numbers, with those that follow each other as a range.

    >>> _ranges([3, 4, 5, 9])
    'lines 3 to 5 and 9'
    """
    known = set(lines)
    firsts, lasts = ([n for n in sorted(known) if n + step not in known] for step in (-1, 1))
    spans = (f"{a} to {b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))
    return f"lines {listed(spans)}"
