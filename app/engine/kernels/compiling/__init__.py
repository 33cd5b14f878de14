"""How kernels become machine code: for which CPU, by which process, and where it is kept."""
