"""What a project's own CI installs and runs, read from its files. None of its code is run."""
