"""Plans: what a drain would decide now, and what that would take down. Nothing is written."""
