"""The packaged test vectors. README.md gives their format."""
