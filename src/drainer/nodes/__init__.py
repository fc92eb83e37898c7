"""Writing Nodes: the cordon, the drain state, and operators' commands."""
