"""Instances and groups: which are ours, and which node is which instance."""
