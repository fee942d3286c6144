"""The name of what a run's endpoint measures, for the axes of figures."""

from pkvpc.model.measured import measured
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run


@once_per_run
def measured_quantity(run: Run, endpoint: Endpoint) -> tuple[str, bool]:
    """Name an unlabelled endpoint as the run does, and say whether it is a concentration.

    The name is that of its compartment or variable, or else the synonym of DV in ``$INPUT``. One of
    several endpoints keeps its code, as in "Concentration (CMT 2)".
    """
    records = run.records.loc[endpoint.uncensored]
    name, is_concentration = measured(
        run.model, records, run.thetas, endpoint.log_base, by_cmt=endpoint.columns == ("CMT",)
    )
    if endpoint.label != ", ".join(filter(None, ["DV", endpoint.name])):
        return "", is_concentration
    if is_concentration:
        name = f"{name} concentration" if name and endpoint.name else "Concentration"
    elif not (endpoint.name or endpoint.log_base):
        name = next((item.synonym for item in run.inputs if item.name == "DV"), None) or name
    return f"{name} ({endpoint.name})" if name and endpoint.name else name, is_concentration
