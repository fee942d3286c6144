"""Each kind of file is refused unread if it is a byte larger than docs/limits.md allows."""

import os
import re
import shutil
import zipfile
from pathlib import Path

import pytest

import pkvpc
from pkvpc.errors import PkvpcError
from pkvpc.nonmem.listing.reader import read_listing
from pkvpc.nonmem.raw import read_raw
from pkvpc.rendering.analyst_source import AnalystSource
from pkvpc.rendering.powerpoint import copy_template
from pkvpc.rendering.references import Bibliography
from pkvpc.response.responses import read_responses
from pkvpc.settings.growth import LmsFiles
from pkvpc.settings.load import load_settings
from pkvpc.settings.response import ResponseOptions
from pkvpc.settings.schema import Settings
from pkvpc.settings.specification import read_specification
from pkvpc.simulation.trials.lms_tables import read_lms_table
from tests.made_run import make_run
from tests.shared import SHARED, needs_shared


def scenarios_in(file):
    make_run(folder := file.parent / "run")
    protocol = {"regimens": {"a": {"amount": 1}}, "end": 24, "population": {"file": str(file)}}
    pkvpc.scenarios(protocol, folder)


KINDS = {
    "responses.csv": (100, lambda file: read_responses(file, ResponseOptions(), Settings())),
    "population.csv": (250, scenarios_in),
    "growth.csv": (5, lambda file: read_lms_table(LmsFiles(both=file), Path(), "weight")),
    "specification.csv": (1, lambda file: read_specification([file])),
    "pkvpc.yml": (2, lambda file: load_settings(file.parent)),
    "text.md": (0.25, AnalystSource.read),
    "refs.ris": (5, lambda file: list(Bibliography([file], None, {}).for_pandoc())),
    "style.csl": (1, lambda file: list(Bibliography([], file, {}).for_pandoc())),
    "run.ext": (250, read_raw),
    "run.lst": (250, read_listing),
}


@pytest.mark.parametrize("name", KINDS)
def test_a_file_past_its_limit(tmp_path, name):
    megabytes, read = KINDS[name]
    (file := tmp_path / name).touch()
    os.truncate(file, int(megabytes * 1e6) + 1)
    with pytest.raises(PkvpcError, match=f"{name}: .* than {megabytes} MB"):
        read(file)


def test_a_powerpoint_template_that_unpacks_past_its_limit(tmp_path):
    with zipfile.ZipFile(file := tmp_path / "company.potx", "w") as archive:
        archive.writestr("picture", "")
        archive.getinfo("picture").file_size = 100_000_001
    with pytest.raises(PkvpcError, match="more than 100 MB"):
        copy_template(file, tmp_path / "copy.pptx")


@needs_shared
def test_a_chain_past_the_limit_is_left_out_and_named(tmp_path):
    source = SHARED / "field-runs/expo3-nonmem-bayes"
    shutil.copytree(source, tmp_path / "a", copy_function=shutil.copyfile)
    os.truncate((folder := tmp_path / "a/model/pk/1000") / "1000-2/1000-2.ext", 250_000_001)
    run = pkvpc.load(folder)
    assert run.fit.posterior.chains == ["1000-1", "1000-3", "1000-4"]
    (reason,) = run.fit.posterior.left_out
    assert re.search("chain 1000-2 was not used.*larger than 250 MB", reason)
