"""Names for the array types."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

# Compiled code must also know an array's element type and its number of axes. These are all in C order.
Vector = Annotated[Floats, "f8", 1]
Matrix = Annotated[Floats, "f8", 2]
Cube = Annotated[Floats, "f8", 3]
Indices = Annotated[Ints, "i8", 1]
IndexMatrix = Annotated[Ints, "i8", 2]
Mask = Annotated[Flags, "?", 2]
