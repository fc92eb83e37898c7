"""What outlives a release, as it is written. Names in here never change."""
