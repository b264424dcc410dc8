"""The machine's resources: cores, memory, threads, processes, files, drivers and the C library."""
