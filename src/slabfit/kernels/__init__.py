"""The compiler, and the numerical kernels that several models share."""
