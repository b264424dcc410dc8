"""What the operating system provides: cores, memory, processes, files and the C library."""
