$PROBLEM W7: the model of W2, with variability of the bioavailability between occasions
$INPUT ID TIME AMT DV WT OCC
$DATA none.csv
$SUBROUTINES ADVAN4 TRANS4
$PK
FCL = (WT/70)**0.75
FV = WT/70
CL = THETA(1) * FCL * EXP(ETA(1))
V2 = THETA(2) * FV * EXP(ETA(2))
KA = THETA(3) * EXP(ETA(3))
Q = THETA(4) * FCL
V3 = THETA(5) * FV * EXP(ETA(4))
IF (OCC.EQ.2) F1 = EXP(ETA(6))
IF (OCC.EQ.1) F1 = EXP(ETA(5))
S2 = V2
$ERROR
Y = F * (1 + EPS(1))
$THETA 5 50 1.2 8 100
$OMEGA 0.09 0.04 0.25 0.09 0.04 0.04
$SIGMA 0.04
