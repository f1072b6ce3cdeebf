"""What every other part stands on: errors, settings, files, processes and git."""
