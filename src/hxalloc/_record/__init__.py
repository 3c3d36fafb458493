"""Recording an MPI program: the C library, and the run that preloads it."""
