$PROBLEM Two tablets of one drug: two compartments, with variability between occasions
$INPUT ID TIME AMT DV WT FORM OCC
$DATA none.csv
$SUBROUTINES ADVAN4 TRANS4

$PK
IOV = 0
IF (OCC.EQ.1) IOV = ETA(4)
IF (OCC.EQ.2) IOV = ETA(5)
IF (OCC.EQ.3) IOV = ETA(6)
IF (OCC.EQ.4) IOV = ETA(7)
CL = THETA(1) * (WT/70)**0.75 * EXP(ETA(1))
V2 = THETA(2) * (WT/70) * EXP(ETA(2))
Q  = THETA(3) * (WT/70)**0.75
V3 = THETA(4) * (WT/70)
KA = THETA(5) * THETA(7)**FORM * EXP(ETA(3))
F1 = THETA(6)**FORM * EXP(IOV)
S2 = V2/1000 ; mg and L give ng/mL

$ERROR
Y = F * (1 + EPS(1))

$THETA
12   ; CL/F (L/h)
90   ; V2/F (L)
9    ; Q/F (L/h)
140  ; V3/F (L)
1.1  ; KA (1/h)
0.95 ; Bioavailability, test over reference
0.9  ; KA, test over reference
$OMEGA 0.09 0.06 0.2
$OMEGA BLOCK(1) 0.04 ; F between occasions
$OMEGA BLOCK(1) SAME
$OMEGA BLOCK(1) SAME
$OMEGA BLOCK(1) SAME
$SIGMA 0.0225
