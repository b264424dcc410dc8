"""Hex, Bitcoin's serialisation and nodes' replies; and reading ahead in bytes and text."""
