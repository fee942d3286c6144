"""A Dask cluster as the place where `Workers` makes its calls."""

import copyreg
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pkvpc.errors import ToolError
from pkvpc.jobs.progress import announce
from pkvpc.version import __version__

# A path is pickled as its system's own class, and the client may run on Windows.
copyreg.pickle(type(Path()), lambda path: (Path, (path.as_posix(),)))


@contextmanager
def connected(address: str) -> Iterator[Callable[..., Iterator[tuple[Any, Any]]]]:
    """A function that runs tasks on the scheduler at `address`, for the length of the block."""
    try:
        import distributed
        from distributed.comm import CommClosedError
    except ImportError as error:
        raise ToolError(
            "A scheduler needs Dask's `distributed`, which is not installed.",
            remedy="Install `pkvpc[cluster]`.",
        ) from error
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ToolError(
            f"No Dask scheduler can be used at {address} ({error}).",
            remedy="Check that it is running, and give its address as tcp://HOST:PORT.",
        ) from error

    def run(packed: bytes, tasks: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
        try:
            # A task and not `scatter`, so that the scheduler can give it again if a worker is lost.
            shared, remote = client.submit(bytes, packed, pure=False), _remote(__version__)
            futures = [client.submit(remote, shared, task, pure=False) for task in tasks.values()]
            keys = {future.key: key for future, key in zip(futures, tasks, strict=True)}
            for future in distributed.as_completed(futures, loop=client.loop):
                version, result = future.result()
                if version != __version__:
                    raise ToolError(
                        f"A worker has {f'pkvpc {version}' if version else 'no pkvpc'}.",
                        remedy=f"Install pkvpc {__version__} where the workers run.",
                    )
                yield keys[future.key], result
        except (distributed.KilledWorker, CancelledError, CommClosedError) as error:
            raise ToolError(
                "The Dask cluster lost its scheduler, or several workers in turn on one task.",
                remedy="See the cluster's logs, and run the command again.",
            ) from error

    with client:
        _check_python(client.get_versions())
        if not client.nthreads():
            announce("The Dask scheduler has no workers yet. Waiting for one.")
        yield run


def _check_python(versions: Any) -> None:
    """Dask only warns of another Python, but that would run this one's bytecode."""
    own = f"{sys.version_info.major}.{sys.version_info.minor}"
    for node in (versions["scheduler"], *versions["workers"].values()):
        if (found := ".".join(node["host"]["python"].split(".")[:2])) != own:
            raise ToolError(
                f"The Dask cluster runs Python {found}, and this is Python {own}.",
                remedy="Use the same version on both sides.",
            )


def _remote(version: str) -> Callable[[bytes, Any], tuple[str | None, Any]]:
    """A function that is pickled by value, so that it can tell where pkvpc is missing."""

    def pkvpc_task(packed: bytes, task: Any) -> tuple[str | None, Any]:
        try:
            from pkvpc.version import __version__ as own
        except ImportError:
            return None, None
        if own != version:
            return own, None
        from pkvpc.jobs import cluster, workers  # noqa: F401 (the first, for paths in errors)

        return own, workers.call(packed, task)

    return pkvpc_task
