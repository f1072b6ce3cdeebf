"""Runs one leg: starts pytest, watches it from outside, and starts it again after a crash."""
