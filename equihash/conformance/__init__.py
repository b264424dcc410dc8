"""Test vectors for other people's verifiers: making them, and running a verifier through them."""
