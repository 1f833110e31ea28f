"""Array types, and the one way in which hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Picture = NDArray[np.uint8]  # [row, column, (red, green, blue)]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with numba. Kernels release the GIL, so that the link's thread keeps time beside them."""
    import numba

    from overfly.kernel_cache import keep_on_disk

    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    if compiled is not function:  # NUMBA_DISABLE_JIT, for a debugger
        keep_on_disk(compiled)
    return cast(Function, compiled)
