"""The array type used in annotations. Shapes and units are given by names and docstrings."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
