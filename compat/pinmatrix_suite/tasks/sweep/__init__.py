"""The numeric sweep: the same calls to torch on each pin. It observes; pinmatrix compares."""
