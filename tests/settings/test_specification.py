"""Data specifications. The notations are those of yspec's reference."""

import pytest

import pkvpc
from pkvpc.errors import SettingsError
from pkvpc.evaluation.provenance import run_inputs
from pkvpc.settings.load import load_settings
from pkvpc.settings.specification import SpecifiedVariable, read_specification
from tests.made_run import make_run

YSPEC = r"""
SETUP__:
  lookup_file: [lookup.yml]
  glue: {mugL: "$\\mu$g/L"}
WT: {about: [Weight, kg], range: [5,300]}
DV: {short: Concentration, long: Plasma concentration of the parent, unit: <<mugL>>}
SEX:
  values: {male: 0, female: 1}
FOOD:
  values: !value:decode
    0: "no"
    1: "yes"
ARM:
  values: !value:decode {1: 10, 2: 50}
STUDY:
  values: !decode:value
    phase 1: [101, 102]
BLQ: {values: [0,1], decode: [above, below]}
RF: {values: [norm, sev], decode: [Normal, Severe]}
AMT: !look
AGE:
HT: {lookup: HT_CM, short: Stature}
"""
LOOKUP = "AMT: {short: Dose, unit: mg}\nAGE: {short: Age}\nHT_CM: {short: Height, unit: cm}\n"


def read(folder, text, name="spec.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return read_specification([folder / name]).variables


def test_every_notation_of_yspec(tmp_path):
    (tmp_path / "lookup.yml").write_text(LOOKUP)
    found = read(tmp_path, YSPEC, "spec.yml")
    assert {name: (each.label, each.unit) for name, each in found.items() if each.label} == {
        "WT": ("Weight", "kg"),
        "DV": ("Concentration", "µg/L"),
        "AMT": ("Dose", "mg"),
        "AGE": ("Age", ""),
        "HT": ("Stature", "cm"),
    }
    assert found["DV"].description == "Plasma concentration of the parent"
    assert {name: each.codes for name, each in found.items() if each.codes} == {
        "SEX": {"0": "male", "1": "female"},
        "FOOD": {"0": "no", "1": "yes"},
        "ARM": {"1": "10", "2": "50"},
        "STUDY": {"101": "phase 1", "102": "phase 1"},
        "BLQ": {"0": "above", "1": "below"},
        "RF": {"norm": "Normal", "sev": "Severe"},
    }


def test_an_extension_adds_columns_with_its_own_lookups_and_changes_none(tmp_path):
    (tmp_path / "lookup.yml").write_text(LOOKUP)
    (tmp_path / "more.yml").write_text(
        "SETUP__: {lookup_file: lookup.yml, extend_file: spec.yml}\nWT: {short: Other}\nAGE:\n"
    )
    found = read(tmp_path, "SETUP__: {extend_file: more.yml}\nWT: {short: Weight}", "spec.yml")
    assert {name: each.label for name, each in found.items()} == {"WT": "Weight", "AGE": "Age"}
    files = read_specification([tmp_path / "spec.yml"]).files
    assert [file.name for file in files] == ["spec.yml", "more.yml", "lookup.yml"]


@pytest.mark.parametrize(
    "text",
    [
        'Variable,Label,Unit,Codes\nWT,Weight,kg,\nSEX,Sex,,"0 = Male, 1 = Female"\n',
        "Study 7\n\nCodes;Units;NAME;label\n;kg;wt;Weight\n0: Male|1: Female;-;SEX;Sex\n;;;\n",
        '"Column"\t"Label"\t"Unit"\t"Values"\nWT\tWeight\tkg\t40-120\nSEX\tSex\tNA\t"Male=0\nFemale=1"',
        "sep=;\nName;Label;Unit(s);Codes\nWT;Weight;kg;\nSEX;Sex;;0 = Male\n;;;1 = Female\n",
        "Name,Label,Unit of measure,Code,Decode\nWT,Weight,kg\nSEX,Sex,,0,Male\nSEX,Sex,,1,Female",
        'Name,Label,Unit,Values,Decode\nWT,Weight,kg\nSEX,Sex,,"0, 1","Male, Female"',
    ],
)
def test_a_table_as_people_save_it(text, tmp_path):
    assert read(tmp_path, text) == {
        "WT": SpecifiedVariable("Weight", "kg", "Weight"),
        "SEX": SpecifiedVariable("Sex", "", "Sex", {"0": "Male", "1": "Female"}),
    }


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("s.csv", "Variable,Label\nWT,Weight\nWT,Mass\n", "line 3: WT is specified twice"),
        ("s.csv", "Variable,Label,Unit\nWT,Weight, body,kg\n", "line 2: The row has more cells"),
        ("s.csv", 'Variable,Label\nWT,"Weight\nAGE,Age\n', "not valid CSV"),
        ("s.csv", "ID,TIME\n1,0\n", "no header line"),
        ("s.xlsx", "PK\0\0", "Save the sheet of variables as CSV"),
        ("s.yml", "SEX:\n  values: [0, 1]\n  decode: [a]\n", "line 3: `decode` has 1"),
        ("s.yml", "WT: weight\n", "line 1: The entry of WT is not keys"),
        ("s.yml", "SETUP__: {lookup_file: ../../../x.yml}\n", "outside the folder"),
        ("s.yml", "#" * 1_000_001, "larger than 1 MB"),
        ("s.yml", f"SETUP__: {{import: {['s.yml'] * 11}}}", "at most 10 files"),
        ("s.yml", "A: &a {values: *a}", "over 100,000 values"),
        ("s.csv", "Variable,Label\n", "lists no variables"),
    ],
    ids=range(12),
)
def test_a_mistake_is_named(name, text, message, tmp_path):
    with pytest.raises(SettingsError, match=message):
        read(tmp_path, text, name)


@pytest.mark.parametrize(
    ("cell", "codes"),
    [
        ("0=No 1=Yes", {"0": "No", "1": "Yes"}),
        ("0=No/1=Yes", {"0": "No", "1": "Yes"}),
        ("0 - No; 1 - Yes", {"0": "No", "1": "Yes"}),
        ("0='No', 1='Yes'", {"0": "No", "1": "Yes"}),
        ("1=10,2=50", {"1": "10", "2": "50"}),
        ("1=<65; 2=>=65", {"1": "<65", "2": ">=65"}),
        ("1 = Mild, CRCL=60-89; 2 = Severe", {"1": "Mild, CRCL=60-89", "2": "Severe"}),
        ("Not Hispanic=0, Hispanic=1", {"0": "Not Hispanic", "1": "Hispanic"}),
        ("M=Male, F=Female", {"M": "Male", "F": "Female"}),
        ("0,5 = low; 1,5 = high", {}),
        ("1, 2 = Phase 1; 3 = Phase 2", {}),
        ("1=A; 1=B", {}),
        ("LLOQ=0.1", {}),
        ("must be >= 18", {}),
    ],
)
def test_codes_are_read_rightly_or_kept_as_words(cell, codes, tmp_path):
    found = read(tmp_path, f'Variable,Label,Codes\nX,Item,"{cell}"')["X"]
    assert (found.codes, found.description) == (codes, "Item" if codes else cell)


def test_a_code_for_missing_leaves_a_covariate_continuous(tmp_path):
    read(tmp_path, "Variable,Unit,Codes\nWT,kg,-99 = Missing\nAGE,,-1=unknown\nDOSE,mg,0=Placebo")
    (tmp_path / "pkvpc.yml").write_text("specification: spec.csv")
    column = load_settings(tmp_path).column
    assert not any(column(name).categories for name in ("WT", "AGE", "DOSE"))
    assert -99 in column("WT").missing_codes
    assert {-1, -99} <= set(column("AGE").missing_codes)


def test_the_settings_override_it_field_by_field(tmp_path):
    read(tmp_path, "Variable,Label,Unit,Codes\nWT,Weight,kg,\nSEX,Sex,,0=M;1=F\n")
    (tmp_path / "pkvpc.yml").write_text("specification: spec.csv\ncolumns: {wt: {label: Mass}}")
    settings = load_settings(tmp_path)
    assert settings.column_label("WT") == "Mass (kg)"
    assert settings.column("SEX").categories == {0: "M", 1: "F"}
    assert tmp_path / "spec.csv" in run_inputs(pkvpc.load(make_run(tmp_path)))
