"""What pinmatrix asks of an environment, other than a leg."""
