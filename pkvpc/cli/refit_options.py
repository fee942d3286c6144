"""The argument and options that all commands which refit a run share."""

import inspect
from collections.abc import Callable
from typing import TypedDict

from pkvpc.cli.options import Config, Data, Jobs, Method, Parameters, RunPath, Scheduler, load_run


class Fitting(TypedDict):
    """How and where the model is refitted, as keyword arguments of `pkvpc.bootstrap` and others."""

    method: str | None
    jobs: int | None
    scheduler: str | None


def refit_command(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command of a function that takes a loaded run, a `Fitting` and its own options."""

    def with_shared_options(
        run: RunPath,
        *,
        method: Method = None,
        jobs: Jobs = None,
        scheduler: Scheduler = None,
        data: Data = None,
        config: Config = None,
        parameters: Parameters = None,
        **own: object,
    ) -> None:
        fitting = Fitting(method=method, jobs=jobs, scheduler=scheduler)
        command(load_run(run, data, config, parameters), fitting, **own)

    run, *shared, _ = inspect.signature(with_shared_options).parameters.values()
    _, _, *own = inspect.signature(command).parameters.values()
    # Typer makes a command's options from its signature.
    vars(with_shared_options)["__signature__"] = inspect.Signature([run, *own, *shared])
    with_shared_options.__name__, with_shared_options.__doc__ = command.__name__, command.__doc__
    return with_shared_options
