"""Chains: their files, and the rules that their headers keep to."""
