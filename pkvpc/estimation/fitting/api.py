"""The function `fit`, which runs a control stream and writes a NONMEM-style run folder."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

from pkvpc.errors import InputError, ToolError
from pkvpc.estimation.fitting.file_names import make_self_contained, run_file_names
from pkvpc.estimation.fitting.nonmem_runner import find_nonmem, run_nonmem
from pkvpc.estimation.fitting.plan import with_fit_options
from pkvpc.jobs.manifest import run_kind
from pkvpc.jobs.output import check_folder, publish_folder
from pkvpc.jobs.progress import progress
from pkvpc.jobs.scratch import scratch_folder
from pkvpc.nonmem.control import ControlStream
from pkvpc.nonmem.listing import read_listing
from pkvpc.nonmem.listing.preamble import split_listing
from pkvpc.run.files import RunFiles, find_run
from pkvpc.run.includes import parse_with_includes
from pkvpc.run.run import Run, load
from pkvpc.text import read_text

#: What NONMEM writes under the run's name, beyond the files that pkvpc would.
_FROM_NONMEM = (".xml", ".grd", ".shm", ".cpu", ".ets", ".smt", ".rmt", ".npd", ".npe", ".npi")


def fit(
    model: Path | str,
    output: Path | str,
    *,
    data: Path | str | None = None,
    method: str | None = None,
    covariance: bool | None = None,
    jobs: int | None = None,
    nonmem: Path | str | None = None,
) -> Run:
    """Run the control stream `model`, write the run folder `output`, and return the loaded run.

    A minimisation that does not converge is written too: see ``run.fit.minimization``. After an
    EM method, that run has no estimates.

    Parameters
    ----------
    data
        The data set, if it is not where ``$DATA`` says.
    method
        fo, foce, focei, laplace, laplacei, its, imp, impmap or saem. One step with that method then
        replaces all the ``$ESTIMATION`` records.
    covariance
        Whether to run the covariance step; by default, as the control stream says.
    jobs
        The number of threads, which does not change the numbers; by default, one for each core.
    nonmem
        NONMEM's ``nmfe`` script, to run in place of pkvpc's own estimation.
    """
    files, output = _without_earlier_fit(find_run(model)), Path(output)
    if data and not Path(data).is_file():
        raise InputError(
            "There is no such file.", remedy="Check the path of --data.", file=Path(data)
        )
    program = find_nonmem(nonmem) if nonmem else None
    stem = re.sub(r"^\W|[^\w.+-]", "_", files.name)
    control = with_fit_options(_control(files), method, covariance)
    local = make_self_contained(control, files, stem, Path(data).absolute() if data else None)
    names = [*run_file_names(stem), *local.inputs, *local.outputs]
    if program:
        names += [stem + suffix for suffix in _FROM_NONMEM]
    check_folder(output, names, kind=run_kind(stem))
    if (copy := output / f"{stem}.mod").exists() and files.control and copy.samefile(files.control):
        cause = "The output would replace this file, which is the one to fit."
        raise ToolError(cause, remedy="Choose another output folder with `-o`.", file=copy)

    with scratch_folder() as folder:
        (folder / f"{stem}.mod").write_text(local.control.text, encoding="utf-8")
        for name, source in local.inputs.items():
            _copy(source, folder / name)
        if program:
            run_nonmem(program, folder, stem)
        else:
            from pkvpc.estimation.fitting.problems import execute

            with progress("Fitting") as update:

                def watch(iteration: int, ofv: float) -> None:
                    update(f"Iteration {iteration}, OFV {ofv:.3f}", iteration / (iteration + 15))

                execute(local, folder, stem, jobs=jobs, watch=watch)
        written = {name: folder / name for name in names if (folder / name).is_file()}
        publish_folder(output, written, kind=run_kind(stem))
    return load(output / f"{stem}.lst")


def _without_earlier_fit(files: RunFiles) -> RunFiles:
    """Leave out a fit in a folder beside the stream, whose copy of the data may be out of date."""
    if not (files.control and files.listing) or files.folder == files.control.parent:
        return files
    is_copied = split_listing(read_text(files.listing)).made_by == "pkvpc"
    return replace(files, folder=files.control.parent) if is_copied else files


def _control(files: RunFiles) -> ControlStream:
    """The control stream as its file now reads, or the listing's copy if there is no such file."""
    if files.control:
        return parse_with_includes(read_text(files.control), files.folders, file=files.control)
    assert files.listing
    copy = read_listing(files.listing).control_text or ""
    return parse_with_includes(copy, files.folders, file=Path(files.name))


def _copy(source: Path, target: Path) -> None:
    try:
        shutil.copyfile(source, target)
    except OSError as error:
        raise InputError(
            f"The file cannot be copied ({error.strerror}).",
            remedy="Check its permissions, and the free space for temporary files.",
            file=source,
        ) from error
