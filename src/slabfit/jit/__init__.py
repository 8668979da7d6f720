"""The compiler and `Struct`: the only code that touches Numba's private parts."""
