"""Following a chain from a trusted header.

`follower` gives each source its turn, `tree` judges the headers, and `state` saves the best branch.
"""

# As many as Zebra undoes.
DEFAULT_DEPTH = 1000
