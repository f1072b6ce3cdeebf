"""Reads a repository as it is, and proposes its configuration."""
