"""Findings in a data set: what NM-TRAN would refuse, and what is probably a mistake."""
