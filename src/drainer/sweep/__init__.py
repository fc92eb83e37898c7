"""The schedule: reconcilers, one to a file."""
