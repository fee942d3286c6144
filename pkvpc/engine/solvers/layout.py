"""Where each value lies in the ODE solver's workspace, which a model's compiled steps share.

The workspace holds the scalars below, then padded vectors of n values, then the Jacobian. Time is
counted from the last restart or switch, so that late doses are resolved as finely as early ones. A
*switch* is a time at which the equations take another branch of an IF.
"""

ORIGIN = 0  # the time of the last restart or switch
ELAPSED = 1  # the time from ORIGIN to the end of the last step
LAST_STEP = 2  # the length of the last accepted step
LAST_STIFF = 3  # whether the Rosenbrock method took that step
NEXT_STEP = 4  # the length of the next step; 0 until the first is chosen
STIFF = 5  # whether the Rosenbrock method takes the next step
FIRST_STEP = 6  # the step that would have suited the last restart; 0 if not known
FIRST_STIFF = 7  # whether the Rosenbrock method was in use soon after the last restart
LAST_ERROR = 8  # the last step's mean squared error, relative to the tolerance
EVIDENCE = 9  # a score of recent steps that suggest the other method would be faster
STIFFNESS = 10  # an estimate of the fastest rate of decay, from the last trial
TRIALS = 11  # steps tried since the restart
FORCED = 12  # steps accepted only because no shorter step is possible
STATUS = 13  # `ode.OK`, or the reason for failure
TIMED = 14  # whether the equations read the time
EARLIEST = 15  # the earliest time passed to the equations: just after the restart
LATEST = 16  # the latest such time: just before the stop, since they may jump at either
FLOOR = 17  # amounts between this and 0 are taken as 0
SWITCH = 18  # the time at which the equations next take another branch
PATIENCE = 19  # the evidence needed before the other method is tried
FALLBACK = 20  # while the other method is on trial, the step length to go back to; otherwise 0
RTOL = 21  # the relative tolerance
ATOL = 22  # the absolute tolerance
SCALE = 23  # the smallest initial amount other than 0; 0 until it is known
STRIDE = 24  # the longest step that misses no switch or pulse; 0 if the equations have none
AMOUNTS = 25  # how many states are amounts; any others are `WIDTH` derivatives of each in turn
ANY_REGROWS = 26  # not 0 if any amount can multiply
ANY_VANISHED = 27  # whether such an amount has become too small for floating point
CRAWLED = 28  # the number of consecutive very short steps
ERROR = 29  # the last trial's mean squared error, relative to the tolerance
HEADER = 30  # the number of scalars

STATE = 0  # the amounts at the end of the last step
SLOPE = 1  # DADT at STATE
PREVIOUS = 2  # the amounts at the start of the last step
TRIAL = 3  # the amounts at the end of the step being tried
TRIAL_SLOPE = 4  # DADT at TRIAL
DRIFT = 5  # the partial derivative of DADT with respect to time; two more values may overlap SPARE
SPARE = 6  # two vectors for other points and their slopes
STAGES = 8  # the first of the step's eight stage vectors
REGROWS = 16  # 1 for each amount that can multiply
RELATIVE = 17  # 1 for each amount that has no absolute tolerance in this step
VANISHED = 18  # the logarithm of each amount that was put at 0 for being too small; otherwise 0
JACOBIAN = 19  # the matrix dDADT/dA row by row, followed by the derivatives of its elements if any
