"""Checks that apply to every group that pins NumPy."""
