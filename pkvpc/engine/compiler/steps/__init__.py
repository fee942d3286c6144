"""One step of each ODE method, generated as LLVM IR for the equations of one model.

The states then stay in the processor's registers, ``$DES`` needs no call, and the stiff method
works only on the elements of the Jacobian that can be nonzero. Each function has the signature

    void step(double t, double h, double* work, double* vectors, double* variables, double* rates)

A step tries the length ``h`` from the elapsed time ``t``, and fills in the workspace's STAGES,
TRIAL, TRIAL_SLOPE, STIFFNESS and ERROR; see `pkvpc.engine.solvers.layout`. An ERROR of 1 or less is
acceptable. Both methods need JACOBIAN, and the Rosenbrock step needs DRIFT too.
"""

from llvmlite import ir

from pkvpc.engine.compiler.steps.depots import write_depots
from pkvpc.engine.compiler.steps.explicit import write_explicit_step
from pkvpc.engine.compiler.steps.function import StepFunction, System
from pkvpc.engine.compiler.steps.rosenbrock import write_rosenbrock_step

_MOST_INLINED = 600  # instructions of $DES, up to which it is copied into each stage
#: What writes each function, by its field in the kernel's state.
_WRITERS = {
    "depots": write_depots,
    "explicit_step": write_explicit_step,
    "rosenbrock_step": write_rosenbrock_step,
}


def write_steps(module: ir.Module, system: System) -> list[str]:
    """Add the functions to a `module` that has ``rhs``, and return their names."""
    rhs = module.get_global("rhs")
    is_small = sum(len(block.instructions) for block in rhs.blocks) <= _MOST_INLINED
    rhs.attributes.add("alwaysinline" if is_small else "noinline")
    for name, write in _WRITERS.items():
        write(StepFunction(module, name, system))
    return list(_WRITERS)
