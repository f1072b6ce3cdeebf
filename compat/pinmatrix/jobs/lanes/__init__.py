"""CI lanes: one per leg, written as a GitHub Actions workflow over one script."""
