"""Takes an API snapshot in an environment. `pinmatrix.formats.snapshots` describes the result."""
