"""Finds the lines of a project that break on a pin. It reads the code, and never runs it."""
