"""The solver: its devices, the scheduler that feeds them, and a back end each for CPU and GPU."""
