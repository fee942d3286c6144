"""The run log of a project, for which only the runs that have changed are read again."""

import pickle
from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pkvpc.errors import PkvpcError
from pkvpc.evaluation.lineage import record_files
from pkvpc.evaluation.provenance import run_inputs
from pkvpc.evaluation.run_log import LogEntry, log_entry, log_of
from pkvpc.jobs import cache
from pkvpc.jobs.one_look import one_look
from pkvpc.jobs.workers import Workers
from pkvpc.rendering.dependencies import checksum
from pkvpc.rendering.reuse import execution_key
from pkvpc.rendering.template import read_template
from pkvpc.run.run import load

_Kept = tuple[LogEntry, dict[Path, str | None]]  # with the checksums of the files behind it
_FEWEST_FOR_WORKERS = 20  # runs, since a worker takes as long to start as to read ten


def project_log(
    names: Mapping[Path, str],
    loading: Mapping[str, Any],
    *,
    template: Path,
    changed: Container[Path],
    jobs: int | None,
) -> pd.DataFrame:
    """Make the table of `pkvpc.compare`, of those of the runs that can be read.

    `names` has each run's name by its path, and `loading` the arguments of `pkvpc.load`, whose
    settings may include parameters of the `template`. An entry is kept in the cache until one of
    its files changes, or the run is among those that have `changed` otherwise.
    """
    own = read_template(template).parameters
    loading = {
        **loading,
        "settings": {k: v for k, v in loading["settings"].items() if k not in own},
    }
    entries: dict[Path, LogEntry] = {}
    with one_look():
        keys = {path: execution_key("run log", path.absolute(), loading) for path in names}
        for path in (path for path in names if path not in changed):
            if stored := cache.load(keys[path]):
                entry, files = pickle.loads(stored)
                if all(checksum(file) == digest for file, digest in files.items()):
                    entries[path] = entry
    unread = {path: path.absolute() for path in names if path not in entries}
    with one_look(), Workers(jobs=jobs if len(unread) >= _FEWEST_FOR_WORKERS else 1) as workers:
        for path, kept in workers.map(_read, loading, unread):
            if kept:
                entries[path] = kept[0]
                cache.store(keys[path], pickle.dumps(kept))
    named = [
        replace(entries[path], facts=entries[path].facts | {"run": name})
        for path, name in names.items()
        if path in entries
    ]
    return log_of(named) if named else pd.DataFrame()


def _read(loading: Mapping[str, Any], path: Path) -> _Kept | None:
    try:
        run = load(path, **loading)
        entry = log_entry(run)
    except PkvpcError:
        return None
    files = [*run_inputs(run), *run.settings_files, *record_files(run)]
    return entry, {file: checksum(file) for file in files}
