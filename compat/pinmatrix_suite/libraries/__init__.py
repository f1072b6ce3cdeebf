"""Loads the pinned libraries, records what was loaded, and says why one failed."""
