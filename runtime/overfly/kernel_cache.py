"""numba's disk cache, made safe for a board that loses power and may have a read-only root.

Left alone, numba fails at every start once a cache file is cut short, fails on import if it has nowhere to
write, and keeps a kernel whose callee in another file has changed. Here each of those just compiles again.
"""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher

_fingerprints: dict[str, int] = {}  # by module: its source, and that of the kernels that it imports


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        module = function.__module__
        if module not in _fingerprints:
            imported = {
                item.__module__ for item in function.__globals__.values() if isinstance(item, Dispatcher)
            }
            callees = sum(_fingerprints.get(name, 0) for name in imported)
            _fingerprints[module] = zlib.crc32(
                Path(function.__code__.co_filename).read_bytes(), callees % 2**32
            )
        self._fingerprint = _fingerprints[module]

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(signature, codegen), self._fingerprint)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(
            Exception
        ):  # a full or read-only disk, or a damaged index that cannot be cleared
            super().save_overload(signature, compiled)


def keep_on_disk(dispatcher: Dispatcher) -> None:
    with contextlib.suppress(RuntimeError, OSError):  # nowhere to write
        dispatcher._cache = _Cache(dispatcher.py_func)
