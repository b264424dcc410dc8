"""What runs a solver: scheduling inputs, the CPU back end, watching the yield, and tuning."""
