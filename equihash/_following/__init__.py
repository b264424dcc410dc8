"""Following a chain from a trusted header: its branches, the search for its start, its state."""
