"""Hex, Bitcoin's serialisation and nodes' replies: the forms that headers come in."""
