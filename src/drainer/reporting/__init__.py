"""What a drain says of itself: Events, log lines, its journal, and what it took down."""
