"""Proves that the pins load, records what was loaded, and says why one failed."""
