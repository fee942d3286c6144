"""The two functions through which the event loop calls the linear solver and the ODE solver.

Each is compiled separately, and only when a model needs it.
"""

from pkvpc.engine.kernel.memory import can_continue, clear, integers, reals, slots, state_at
from pkvpc.engine.solvers import anderson, matrix_exponential, ode, regrowth
from pkvpc.engine.solvers.calls import short_loops
from pkvpc.engine.state import Task


def solve_linear(address: int, task: int) -> int:
    """Do a `Task` for a linear compartment model, by the matrix exponential.

    `address` is that of the loop's state, whose `seen` holds the rate constants. ADVANCE returns 0
    on success.
    """
    short_loops()
    s = state_at(address, 0)
    n, work = s.n, reals(s.work)
    if task == Task.SIZE:
        return matrix_exponential.workspace_size(n)
    if task == Task.ADVANCE:
        return int(
            not matrix_exponential.advance(
                work, n, s.until - s.now, reals(s.rates), slots(s, s.amounts)
            )
        )
    if task == Task.PREPARE:
        flows, ends = reals(s.matrix), integers(s.transfers)
        clear(flows, n * n)
        for i in range(s.n_inputs):
            source, target = ends[2 * i], ends[2 * i + 1]
            flows[source * n + source] -= s.drains * reals(s.seen)[i]
            if target < n and not slots(s, s.off)[target]:
                flows[target * n + source] += reals(s.seen)[i]
        matrix_exponential.set_matrix(work, n, flows)
    return 0


def solve_equations(address: int, task: int) -> int:
    """Do a `Task` for a model with differential equations.

    `address` is that of the loop's state. ADVANCE returns 0 on success, and IMPROVE returns 1 once
    the steady state is found.
    """
    short_loops()
    s = state_at(address, 0)
    n, work, amounts = s.n, reals(s.work), slots(s, s.amounts)
    if task == Task.ADVANCE:
        n, amounts = s.n_states, reals(s.states)
        if s.is_broken:
            ode.restart(work, n, s.now, amounts)
        v, rates = reals(s.variables), reals(s.inflows)
        functions = s.rhs, s.jacobian, s.depots, s.explicit_step, s.rosenbrock_step
        halt = integers(s.stop)
        status = ode.advance(
            work, n, functions, v, rates, s.until, s.limit, s.rtol, s.atol, amounts, halt
        )
        return status if can_continue(s) else ode.STOPPED
    if task == Task.SIZE:
        return ode.workspace_size(s.n_states)
    if task == Task.SEARCH_SIZE:
        return anderson.workspace_size(n)
    if task == Task.IMPROVE:
        return int(anderson.improve(reals(s.search), n, reals(s.guess), amounts, s.rtol, s.atol))
    if task == Task.PREPARE:
        ode.reset(work, s.n_states, s.is_timed != 0, s.n_states - n)
        regrowth.mark_regrowing(work, s.n_states, reals(s.regrows))
    else:
        anderson.start(reals(s.search), n, reals(s.accumulates), reals(s.regrows))
    return 0
