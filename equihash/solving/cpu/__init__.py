"""The back end for the processor, on the C library."""
