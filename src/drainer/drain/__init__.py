"""The loop that empties one node: it takes a snapshot, decides, carries that out and reports."""
