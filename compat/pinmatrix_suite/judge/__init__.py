"""The one judge: expected against observed evidence gives findings, and they give the exit code.

It is pure, and it is in this package so that the suite by itself is judged by the same rules.
"""
