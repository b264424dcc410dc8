"""Making test vectors, and running other people's verifiers through them."""
