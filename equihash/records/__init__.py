"""Reads headers, blocks, nodes' replies and vector records from files as people have them.

`source` opens files and folders, and `forms` says which reader each gets. A reader opens with its
grammar, in which `x*` is any number of x, `x+` at least one, and `x?` at most one. It yields an
`Entry` for every record, and an error for whatever may be a header and cannot be read.
"""
