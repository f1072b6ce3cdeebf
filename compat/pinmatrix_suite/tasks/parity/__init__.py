"""The half of the parity gate that runs inside a group's environment."""
