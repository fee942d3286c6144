"""The memory that the compiled search for EBEs shares with Python.

The search is over z, where ETA = L z and LLᵀ = OMEGA, so that OMEGA may be singular. Derivatives
are taken with respect to the `q` elements of z and then the parameters. Each of those is called a
direction, and one pass of the event loop covers `WIDTH` directions.
"""

from enum import IntEnum, auto

from pkvpc.engine.state import layout


class Approximation(IntEnum):
    """How the likelihood's integral over a subject's ETAs is approximated."""

    FO = 0
    FOCE = auto()
    LAPLACE = auto()
    #: As LAPLACE if an observation has a likelihood and that curvature is positive, else as FOCE.
    #: It locates and scales the proposal of importance sampling.
    PROPOSAL = auto()
    NONE = auto()  # no integral: only the deviance at ETA = 0 is computed


class SearchStatus(IntEnum):
    """How the search for a subject's EBEs ended. From `UNSOLVED` on, the subject has no OFV."""

    CONVERGED = 0
    UNFINISHED = auto()  # the search stopped before it converged
    UNSOLVED = auto()  # the event loop reported a fault
    VARIANCE = auto()  # a residual variance is not positive
    LIKELIHOOD = auto()  # a likelihood is not positive, or not finite
    DERIVATIVE = auto()  # a derivative is not finite
    CURVATURE = auto()  # the second derivatives at the EBEs are not positive definite
    NEEDS_LAPLACE = auto()  # the model has F_FLAG, YLO or YUP, but the method is FO or FOCE
    ZERO_PROBABILITY = auto()  # the subpopulation has a probability of 0


#: The rows of the event loop's results: Y, F_FLAG, YLO, YUP, and then dY/dEPS for each EPS.
Y, F_FLAG, LOWER, UPPER, SLOPES = range(5)

#: A *solution* is a subject's predictions at one z. Four are stored: at the current z, a small step
#: ahead of it and behind it, and at z = 0.
HERE, AHEAD, BEHIND, TYPICAL, SOLUTIONS = range(5)
#: A solution's first entry is -2 log of the subpopulation's probability. Each observation then has
#: these: its term of the deviance from F_FLAG, YLO or YUP; its prediction; and its row of the
#: residual covariance matrix of its L2 group.
TERM, MEAN, VARIANCE = range(3)

#: The work vectors, which have an element for each direction of the derivatives. First come the
#: gradients at the current, trial and neighbouring points, and that of the log determinant.
(GRADIENT, TRIAL_GRADIENT, AHEAD_GRADIENT, BEHIND_GRADIENT, D_LOG_DETERMINANT) = range(5)
#: The current z, the trial z, the step, the change of the gradient, and the Hessian times the step.
(POINT, TRIAL, STEP, CHANGE, IMAGE) = range(5, 10)
#: If POINT is at a corner, ACROSS is a step to its other side, and JUMP is the gradient's change on
#: that step. From GRADIENT_SLOPES on are the gradient's derivatives along each row of BASIS.
ACROSS, JUMP, GRADIENT_SLOPES = range(10, 13)
#: The work matrices: the information matrix, a Cholesky factor and its inverse, each `q` by `q`;
#: then an L2 group's residual covariance matrix and its Cholesky factor.
INFORMATION, ROOT, BASIS, GROUP, GROUP_ROOT, MATRICES = range(6)

#: The state of the search, which the compiled functions know as `p`.
#: "Array" means that the field holds the array's address.
SEARCH = layout(
    integers=[
        # The method.
        "state",  # the address of the event loop's STATE
        "run",  # the address of the event loop's function
        "approximation",  # the `Approximation`
        "interacts",  # 1 for INTERACTION: residual variances depend on the ETAs
        "flag",  # if not 0, the F_FLAG of every record
        "is_truncated",  # 1 if the code sets YLO or YUP
        "carries",  # 1 if a subject reads variables that the subject before has left
        "searches",  # 1 to search for the EBEs; 0 to evaluate at the given `points`
        "wants_gradient",  # 1 to compute `gradients` and `adjoints`
        "n_samples",  # if not 0, there is no search: `samples.solve_samples` does the work
        # The parameters and the directions of the derivatives.
        "q",  # the length of z, which is the rank of OMEGA
        "n_passes",  # the passes of the event loop that cover z and the parameters
        "n_search_passes",  # the passes that cover z alone
        "root",  # array, ETAs by q: the matrix L
        "error_variances",  # the slot of SIGMA, or of OMEGA for single-subject data
        "d_initial",  # array, passes by slots by WIDTH: the variables' initial derivatives
        "masks",  # array by direction: 0 for an element of z, and 1 for a parameter
        # The data.
        "chosen",  # array: the numbers of the subjects to compute, in the order of the results
        "n_subjects",  # the length of `chosen`
        "first",  # the position in `chosen` of this thread's first subject
        "stride",  # the distance to its next subject, which is the number of threads
        "subjects",  # array of SUBJECT rows
        "starts",  # array: the position of each subject's first observation, then the total
        "dv",  # array by observation: DV
        "group_starts",  # array by observation: where its L2 group begins within the subject
        "group_sizes",  # array by observation: the size of its L2 group
        # The current subject.
        "subpopulation",  # the subpopulation being tried, from 0
        "start",  # the position of its first observation
        "count",  # the number of its observations
        "outcome",  # its `SearchStatus`
        "observation",  # the position of the observation that caused a failure
        "has_terms",  # 1 if an observation has a likelihood from F_FLAG, YLO or YUP
        "is_cornered",  # 1 if its minimum lies at a corner of the deviance
        # Working memory.
        "width",  # the size of the largest L2 group
        "n_entries",  # the number of entries that a solution has room for
        "values",  # array, solutions by entries
        "weights",  # array like `values`: the inverses of the residual covariance matrices
        "derivatives",  # array, solutions by passes by entries by WIDTH
        "coefficients",  # array by entry: the partial derivatives for the chain rule
        "spare",  # array by entry: scratch space
        "vectors",  # array: the work vectors
        "matrices",  # array: the work matrices
        "matrix_size",  # the number of elements that each work matrix has room for
        # Results: arrays by subject and subpopulation, as `SubjectEstimates` describes them.
        "ofv",  # the OFV
        "minima",  # the penalised deviance at the EBEs
        "penalties",  # -2 log of the subpopulation's probability
        "outcomes",  # the `SearchStatus`
        "observations",  # the observation that caused a failure
        "points",  # z at the EBEs; on entry, the starting points
        "curvatures",  # half the Hessian with respect to z; on entry, a first estimate or 0
        "covariances",  # the conditional covariance matrix of z
        "adjoints",  # the vector from which the gradient with respect to OMEGA follows
        "gradients",  # the OFV's gradient
    ],
    reals=[
        "tolerance",  # the expected decrease of the penalised deviance at which the search ends
        "noise",  # the relative numerical error of the penalised deviance
        "step",  # the step of finite differences, in conditional standard deviations
        "long_step",  # the same for the third derivatives that the gradient of Laplace needs
        "atol",  # the ODE solver's absolute tolerance, restored before each pass
    ],
)
