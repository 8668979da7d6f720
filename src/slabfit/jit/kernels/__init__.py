"""The numerical kernels that several models share."""
