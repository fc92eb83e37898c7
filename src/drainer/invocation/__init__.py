"""One invocation: an event in, the hook, the hand-off, and a reply and verdict out."""
