"""The memory that Python, the event loop and a model's machine code share.

All of a model's variables lie in one array of floats, and a *slot* is a position in that array.
Everything else that the event loop reads or writes is a field of `STATE`, or is in an array whose
address is such a field. `pkvpc.engine.job` fills in the state and allocates the arrays.
"""

from collections.abc import Sequence
from enum import IntEnum, auto

import numpy as np

#: The variables that every model has, in the first slots. Those with ``#`` are the engine's, and
#: cannot clash with a name in a control stream. The rest are NONMEM's reserved variables.
HEADER = (
    "#ZERO",  # always 0: stands in for a lag, rate or duration that $PK does not define
    "#ONE",  # always 1: stands in for a scale or bioavailability that $PK does not define
    "#FAULT",  # the `Fault` that the model's code has reported, or 0
    "#LINE",  # the line of the control stream on which that happened
    "#DETAIL",  # the fault's EXIT code, subscript or number of loop passes
    "#QUIET",  # 1 while the EPSs are held fixed, so that CALL SIMEPS draws nothing
    "#IPRED",  # Y at EPS = 0
    "#SD",  # the residual standard deviation of Y
    "#ETA_DRAWS",  # how often this subject's ETAs have been drawn
    "#EPS_DRAWS",  # how often CALL SIMEPS has drawn for this subject
    "#RANDOM_DRAWS",  # how often CALL RANDOM has drawn for this subject
    "#RANDOM",  # the value of the last CALL RANDOM
    *("Y", "F", "F_FLAG", "ICALL", "IREP", "MIXNUM", "DOSTIM", "TSTATE", "MNOW", "I_SS", "TIME"),
)
(ZERO, ONE, FAULT, LINE, DETAIL, QUIET, IPRED, SD) = range(8)
(ETA_DRAWS, EPS_DRAWS, RANDOM_DRAWS, RANDOM) = range(8, 12)
(Y, F, F_FLAG, ICALL, IREP, MIXNUM, DOSTIM, TSTATE, MNOW, I_SS, TIME) = range(12, len(HEADER))

MAX_LOOPS = 1_000_000  # passes through the DO WHILE loops in one call of a block of code
MAX_OVERLAPS = 10_000  # infusions that run at once, beyond one for each dose record


class SolverKind(IntEnum):
    """The method that advances the compartment amounts through time."""

    NONE = 0  # $PRED, which has no compartments
    CLOSED = auto()  # closed forms: ADVAN1 to 4, 11 and 12, and a $DES that is like them
    MATRIX = auto()  # the matrix exponential: ADVAN5 and 7, and any other linear $DES
    ODE = auto()  # differential equations: a nonlinear $DES, and ADVAN10


class Fault(IntEnum):
    """Why a subject cannot be solved.

    After EXIT or PARAMETER, a simulation draws the subject's random effects again.
    """

    EXIT = 1  # the code ran EXIT 1
    PARAMETER = auto()  # a PK parameter is negative, or is 0 where it must be positive
    ABORT = auto()  # the code ran EXIT 2
    NOT_FINITE = auto()  # a parameter, initial amount or output is infinite or NaN
    LOOP = auto()  # DO WHILE made more than MAX_LOOPS passes
    SUBSCRIPT = auto()  # an array subscript is out of range
    SOLVER = auto()  # the solver could not advance the amounts
    STEADY_STATE = auto()  # an SS dose has no steady state
    OVERLAPS = auto()  # too many infusions run at once
    MIXTURE = auto()  # the probabilities of $MIX are negative, or do not sum to 1
    LIKELIHOOD = auto()  # Y is a likelihood (F_FLAG) where a simulated value is needed
    STOPPED = auto()  # another thread cancelled the job


class Draw(IntEnum):
    """The random values that a model's code can request from the event loop."""

    ETAS = 0  # CALL SIMETA
    EPSILONS = auto()  # CALL SIMEPS
    NORMAL = auto()  # CALL RANDOM, from a normal source
    UNIFORM = auto()  # CALL RANDOM, from a uniform source


class Task(IntEnum):
    """The requests that every solver of the compartment amounts answers."""

    SIZE = 0  # return the length that the array `work` must have
    PREPARE = auto()  # take up new rate constants, or start a new subject
    ADVANCE = auto()  # move the amounts from `now` to `until`; return 0 on success
    SEARCH_SIZE = auto()  # return the length that the array `search` must have
    BEGIN_SEARCH = auto()  # start the search for a steady state
    IMPROVE = auto()  # update `guess` after a dosing interval; return 1 if it is the steady state


class SensitivityTask(IntEnum):
    """The events of which the event loop informs the solver that carries derivatives.

    Each makes that solver do to the derivatives what the loop does to the amounts. The state's
    field `argument` says which compartment, record or count is meant.
    """

    PARAMETERS = len(Task)  # the parameters were read; return whether their derivatives changed
    RESET = auto()  # a subject starts, or a record resets the system
    START = auto()  # the amounts are set to A_0
    EMPTY = auto()  # compartment `argument` is emptied
    SHOW = auto()  # evaluate $DES at the current time
    # Doses. `argument` is the number of the dose record.
    LAG = auto()  # the record's lag time was read
    DOSE_TIME = auto()  # DOSTIM is set for the record, or cleared if `argument` is -1
    BOLUS = auto()  # a bolus is given
    INFUSE = auto()  # an infusion starts
    INFUSE_ON = auto()  # an infusion from an earlier interval of a steady state is still running
    END_INFUSIONS = auto()  # the infusions that have ended are about to be dropped
    MODELLED_RATES = auto()  # $PK may have changed a rate of RATE = -1; return whether one runs
    # Event times that depend on the parameters.
    AT_DOSE = auto()  # the current time is that of a lagged dose of record `argument`
    AT_MTIME = auto()  # the current time is MTIME(`argument`)
    ONWARD = auto()  # the loop moves on from either of those
    # The steady state of the dose record `cycled`.
    HOLD = auto()  # the amounts are saved before the steady state is computed
    CYCLE = auto()  # a dosing interval begins, with `argument` infusions running
    SWITCH = auto()  # an infusion ends within the interval, leaving `argument` running
    CUT = auto()  # as SWITCH, but the interval is cut off before the infusion ends
    PROBE = auto()  # `argument` extra intervals were solved; return whether another is needed
    PHASE = auto()  # the time within the interval that a lagged dose needs has been reached
    RELEASE = auto()  # the steady state is found; if `argument` is 1, add the saved amounts


class Binding(IntEnum):
    """Which record supplies a data item when ``$PK`` is called for a lagged or additional dose."""

    NEXT = 0  # the next event record
    DOSE = auto()  # the record that gave rise to the dose


def layout(*, integers: Sequence[str], reals: Sequence[str] = ()) -> np.dtype:
    """A NumPy record type with the named 64-bit integer fields, followed by the float fields."""
    fields = [(name, "i8") for name in integers] + [(name, "f8") for name in reals]
    return np.dtype(fields, align=True)


#: One data record. Compartments are numbered from 0, and -1 means none.
EVENT = layout(
    integers=[
        "starts",  # 1 on a subject's first record and on a reset (EVID 3 or 4)
        "doses",  # 1 on a dose record (EVID 1 or 4)
        "compartment",  # the compartment that receives the dose
        "observed",  # the compartment whose scaled amount is F
        "switch_on",  # the compartment that the record turns on
        "switch_off",  # the compartment that the record turns off
        "steady",  # SS
        "additional",  # ADDL
        "calls_pk",  # 1 if $PK is run for this record
        "calls_error",  # 1 if $ERROR or $PRED is run for this record
        "errors",  # the number of its draw of EPS within the subject; an L2 group has one number
        "is_observation",  # 1 if MDV is 0 or 100
        "column",  # the column of `results` that gets the record's outputs, or -1 for none
        "number",  # the record's position among all the records
    ],
    reals=[
        "time",  # TIME
        "amount",  # AMT
        "rate",  # RATE
        "interval",  # II
        "horizon",  # the time of the next record that interrupts the solution, such as a dose
    ],
)

#: One compartment: the slots of its PK parameters, and its attributes in ``$MODEL``.
COMPARTMENT = layout(
    integers=[
        "scale",  # the slot of Sn
        "fraction",  # the slot of the bioavailability Fn, or of the output fraction
        "rate",  # the slot of Rn
        "duration",  # the slot of Dn
        "lag",  # the slot of ALAGn
        "starts_off",  # 1 for INITIALOFF
        "is_excluded",  # 1 for EXCLUDE: left out of the mass balance of the output compartment
    ],
)

#: One subject.
SUBJECT = layout(
    integers=[
        "start",  # the position of its first record
        "end",  # the position after its last record
        "first_observation",  # the record whose data items $MIX reads
        "stream",  # the number that selects its random streams
        "is_apart",  # 1 if it inherits no variable's value from the subject before
    ],
)

#: A dose train: the lagged and additional doses of one record that are still to be given.
TRAIN = layout(
    integers=[
        "record",  # the position of the dose record
        "given",  # the number of the next dose, where the record's first dose is 0
        "last",  # the number of the last dose, which is ADDL
        "is_lagged",  # 1 if the doses have a lag time
    ],
    reals=[
        "origin",  # the time of dose 0, including its lag
    ],
)

#: An infusion that is running.
INFUSION = layout(
    integers=[
        "compartment",  # the compartment that receives it
        "is_modelled",  # 1 if $PK gives its rate (RATE = -1)
    ],
    reals=[
        "rate",  # amount per unit of time
        "end",  # the time at which it ends
    ],
)

#: A curve point: a time between records at which a prediction is wanted.
POINT = layout(
    integers=[
        "record",  # the position of the record that follows it
        "like",  # the record whose data items and observed compartment it uses
    ],
    reals=[
        "time",  # on the scale of TIME
    ],
)

#: The state of one call of the event loop, which the compiled functions know as `s`.
#: "Array" means that the field holds the array's address. Matrices are stored row by row.
STATE = layout(
    integers=[
        # Addresses of functions. A model's code expects `draw` to be the first field.
        "draw",  # draws for CALL SIMETA, SIMEPS and RANDOM
        "solver",  # answers a `Task`, and a `SensitivityTask` too if `follows` is set
        "start",  # the model's initialization blocks (ICALL 0 and 1)
        "mix",  # $MIX
        "pk",  # $PK, followed by the formulas of the rate constants
        "invariant",  # the statements of $DES that depend on neither time nor amounts
        "rhs",  # the rest of $DES, which gives DADT
        "jacobian",  # the derivatives of DADT with respect to the amounts and time
        "depots",  # the exact solution for the compartments of $DES that only drain
        "explicit_step",  # tries a step of the explicit method on these equations
        "rosenbrock_step",  # tries a step of the stiff method
        "error",  # $ERROR or $PRED
        # The model.
        "method",  # its `SolverKind`
        "n",  # the number of compartments, not counting the output compartment
        "n_etas",  # the number of ETAs
        "n_epsilons",  # the number of EPSs
        "n_subpopulations",  # the number of subpopulations of $MIX; 1 without a mixture
        "n_mtimes",  # the number of model event times (MTIME)
        "n_inputs",  # the length of `inputs`
        "n_mutable",  # the number of slots before THETA, OMEGA and SIGMA, which come last
        "n_variables",  # the number of slots in all
        "has_depot",  # 1 if a closed form has a depot compartment
        "has_equations",  # 1 if the model has differential equations, which may be solved exactly
        "drains",  # 0 if `inputs` are the elements of a rate matrix, the losses included
        "is_timed",  # 1 if $DES reads the time T
        "calls_between",  # 1 if $PK is also run at lagged and additional doses (CALLFL = -2)
        "shows_des",  # 1 if an output or another block of code reads a variable of $DES
        "compartments",  # array of n + 1 COMPARTMENT rows, the output compartment last
        "inputs",  # array: the slots of the rate constants, or of the variables that $DES reads
        "transfers",  # array: the source and target compartment of each rate constant
        "accumulates",  # array of n: 1 for a compartment with no steady state, such as an AUC
        "draws_anew",  # 1 if CALL SIMETA and SIMEPS give new values (NEW in $SIMULATION)
        "initial",  # array: the values of all the variables at the start of a replicate
        "n_positive",  # the length of `positive`
        "positive",  # array: the slots of the basic PK parameters that must be above 0
        "regrows",  # array of n: 1 for an amount that can multiply, such as a count of bacteria
        # The slot of the first element of each of the model's arrays.
        "etas",  # ETA
        "epsilons",  # EPS
        "amounts",  # A
        "initial_amounts",  # A_0
        "slopes",  # DADT
        "off",  # 1 for each compartment that is turned off
        "mtimes",  # MTIME
        "past",  # MPAST
        "upcoming",  # MNEXT
        "shares",  # MIXP, the probabilities of the subpopulations
        # The data.
        "n_subjects",  # the length of `subjects`
        "n_items",  # the number of data items that the code reads
        "subjects",  # array of SUBJECT rows
        "events",  # array of EVENT rows, one for each record
        "items",  # array, records by n_items: the values of the data items
        "item_slots",  # array of n_items: the slot of each data item
        "item_bindings",  # array of n_items: the `Binding` of each data item
        "owners",  # array, subjects by ETAs: a negative key of the $LEVEL group, or else 0
        "n_points",  # the length of `points`
        "points",  # array of POINT rows, in the order in which they are reached
        # What to compute, and where the results go.
        "simulates",  # 1 to draw ETAs, EPSs and subpopulations; 0 to use those that are given
        "strict",  # 1 to stop at a subject's fault; 0 to give that subject NaN and go on
        "seed",  # the seed of all the random streams
        "first",  # the number of this call's first replicate, from 0
        "count",  # the number of replicates in this call
        "stop",  # the address of an integer that another thread sets to cancel the job
        "omega_root",  # array: the lower Cholesky factor of OMEGA
        "sigma_root",  # array: the lower Cholesky factor of SIGMA
        "n_outputs",  # the length of `outputs`
        "needs_all",  # 1 if every output must be finite; 0 if only Y on observations must
        "n_columns",  # the number of records whose outputs are kept
        "outputs",  # array: the slots of the variables to keep
        "wants_ipred",  # 1 if #IPRED is among the outputs
        "wants_sd",  # 1 if #SD is among the outputs
        "results",  # array, replicates by outputs by columns
        "subject_etas",  # array, replicates by subjects by ETAs: given, or filled in when drawn
        "subpopulations",  # array, replicates by subjects: MIXNUM, given or drawn likewise
        "curve",  # array, replicates by points: Y at EPS = 0
        # Working memory.
        "address",  # the address of this state itself
        "variables",  # array: the model's variables, by slot
        "backup",  # array: a copy of the variables, restored after a trial run of $ERROR
        "normals",  # array: standard normal draws, before they become ETAs or EPSs
        "rates",  # array of n: the total infusion rate into each compartment
        "seen",  # array of n_inputs: the values of `inputs` that the solver last took up
        "modes",  # array: the closed form's eigenvalues and eigenvectors
        "held",  # array of n: the amounts saved while a steady state is computed; also scratch
        "guess",  # array of n: the current estimate of the steady-state amounts
        "matrix",  # array, n by n: the rate matrix of a linear model
        "work",  # array: the solver's workspace
        "search",  # array: the workspace of the steady-state search
        "trains",  # array of TRAIN rows
        "infusions",  # array of INFUSION rows
        "capacity",  # the number of rows that `infusions` has room for
        "n_states",  # the number of ODEs: n, or n (1 + WIDTH) with derivatives
        "states",  # array of n_states: the amounts, followed by their derivatives if any
        "inflows",  # array of n_states: `rates`, followed by their derivatives if any
        # Sensitivities. An element of a `d_` array is a vector of WIDTH derivatives.
        "follows",  # 1 if derivatives are carried along with the amounts
        "plain_solver",  # the address of the solver that then advances the amounts themselves
        "argument",  # the argument of the current `SensitivityTask`
        "cycled",  # the record whose steady state is being computed; -1 for that of I_SS
        "is_shifted",  # 1 while the current time depends on the parameters (ALAG or MTIME)
        "has_modes",  # 1 if derivatives use the closed form; 0 if its rates are too close
        "d_variables",  # array: the derivatives of `variables`
        "d_results",  # array: the derivatives of `results`
        "d_rates",  # array: the derivatives of `rates`
        "d_seen",  # array: the derivatives of `seen`
        "d_lags",  # array: the derivatives of each dose record's lag time
        "d_infusions",  # array: the derivatives of each infusion's rate and end, in pairs
        "d_held",  # array: the derivatives of `held`
        "d_slopes",  # array: DADT followed by its derivatives, as $DES writes them
        "d_work",  # array: the workspace of the solver that carries derivatives
        "d_search",  # array: its workspace for steady states
        # The progress of the loop.
        "replicate",  # the number of the current replicate, from 0
        "subject",  # the position of the current subject
        "record",  # the position of the current record
        "point",  # the position of the next curve point
        "tries",  # how many sets of this subject's random effects have been rejected
        "redraws",  # how often any subject has been drawn again during this call
        "key",  # the key of the current subject's random streams
        "errors",  # the number of the draw of EPS that is in the variables; -1 for none yet
        "n_trains",  # the number of rows of `trains` in use
        "n_infusions",  # the number of rows of `infusions` in use
        "is_infused",  # not 0 while any infusion runs
        "is_new",  # 1 if the solver must be prepared anew: after a reset or a compartment's switch
        "is_stale",  # 1 if `inputs` may have changed since the solver took them up
        "is_broken",  # 1 if amounts, rates or parameters have jumped, so the ODE solver restarts
        "is_spectral",  # 1 if the closed form is in use, rather than `solver`
        "fault",  # the first `Fault` of the current subject, or 0
        "slot",  # the slot of the variable that caused the fault
    ],
    reals=[
        "rtol",  # the relative tolerance of the ODE solver
        "atol",  # its absolute tolerance, in units of amount
        "now",  # the time to which the amounts belong
        "until",  # the time to which `Task.ADVANCE` must move them
        "limit",  # the time beyond which the ODE solver may not step
        "first_end",  # the time at which the next infusion ends; infinite if none runs
        "passed",  # the model event times up to this one have been passed
        "value",  # the value of the variable that caused the fault
    ],
)
