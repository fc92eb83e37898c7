"""Reads the cluster into snapshots. What is read, and how often, is decided here alone."""
