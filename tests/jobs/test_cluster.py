import pickle
import sys
from operator import call
from pathlib import Path

import pytest

from pkvpc.errors import InputError, ToolError
from pkvpc.jobs import cluster
from pkvpc.jobs.workers import Workers
from pkvpc.text import read_text

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def address():
    with distributed.LocalCluster(n_workers=1, processes=False, dashboard_address=None) as local:
        yield local.scheduler_address


def run(address, function, shared, task):
    with Workers(scheduler=address) as workers:
        return dict(workers.map(function, shared, {"only": task}))["only"]


def test_a_workers_error_arrives_with_its_file(address, tmp_path):
    assert run(address, pow, 2, 3) == 8
    with pytest.raises(InputError, match="cannot be read") as raised:
        run(address, call, read_text, tmp_path / "absent")
    assert raised.value.file == tmp_path / "absent"


def test_a_path_crosses_as_no_one_systems_class():
    assert type(Path()).__name__.encode() not in pickle.dumps(Path("a", "b"))


def test_a_worker_with_another_pkvpc_is_refused(address, monkeypatch):
    monkeypatch.setattr(cluster, "__version__", "0.0.1")
    with pytest.raises(ToolError, match=r"A worker has pkvpc .* Install pkvpc 0\.0\.1"):
        run(address, pow, 2, 3)


def test_a_cluster_with_another_python_is_refused(address, monkeypatch):
    other = {"host": {"python": "3.9.18.final.0"}}
    versions = {"scheduler": other, "workers": {}}
    monkeypatch.setattr(distributed.Client, "get_versions", lambda client: versions)
    with pytest.raises(
        ToolError, match=rf"Python 3\.9, and this is Python 3\.{sys.version_info[1]}"
    ):
        run(address, pow, 2, 3)
