$PROBLEM A drug that inhibits the production of a marker of disease
$INPUT ID TIME AMT DV DVID WT
$DATA none.csv
$SUBROUTINES ADVAN13 TOL=6
$MODEL COMP=(DEPOT) COMP=(CENTRAL) COMP=(MARKER)

$PK
CL   = THETA(1) * (WT/70)**0.75 * EXP(ETA(1))
V    = THETA(2) * (WT/70) * EXP(ETA(2))
KA   = THETA(3)
BASE = THETA(4) * EXP(ETA(3))
KOUT = THETA(5)
IMAX = THETA(6)
IC50 = THETA(7) * EXP(ETA(4))
A_0(3) = BASE

$DES
C = 1000 * A(2)/V
DADT(1) = -KA*A(1)
DADT(2) = KA*A(1) - CL/V*A(2)
DADT(3) = BASE*KOUT*(1 - IMAX*C/(IC50 + C)) - KOUT*A(3)

$ERROR
IF (DVID.EQ.1) THEN
  Y = 1000 * A(2)/V * (1 + EPS(1))
ELSE
  Y = A(3) * (1 + EPS(2))
ENDIF

$THETA
8     ; CL/F (L/h)
200   ; V/F (L)
1     ; KA (1/h)
100   ; Baseline (U/L)
0.006 ; KOUT (1/h)
0.5   ; IMAX
250   ; IC50 (ng/mL)
$OMEGA 0.12 0.06 0.05 0.4
$SIGMA 0.04 0.0144
