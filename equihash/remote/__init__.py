"""Reaching a pool or a node: addresses, logins, secrets in its words, and JSON-RPC."""
