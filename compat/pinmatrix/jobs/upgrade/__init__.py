"""What a change of pins changes: the work behind `upgrade`, `diff` and `bisect`."""
