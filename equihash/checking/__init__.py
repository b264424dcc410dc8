"""What it takes for a record to pass. `equihash verify` and `equihash.check` both ask here."""
