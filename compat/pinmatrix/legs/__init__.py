"""Plans the legs of a matrix, runs them on hosts, and joins what they observed."""
