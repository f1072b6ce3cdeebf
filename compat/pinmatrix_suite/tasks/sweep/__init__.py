"""The numeric sweep: the calls of a library's `sweep.py`, made on each pin. pinmatrix compares."""
