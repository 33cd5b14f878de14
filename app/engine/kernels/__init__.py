"""The one home of Numba: serial kernels that release the GIL."""
