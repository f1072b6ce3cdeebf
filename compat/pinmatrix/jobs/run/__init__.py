"""Runs the matrix."""
