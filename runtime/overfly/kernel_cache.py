"""numba's disk cache, made safe for a board that loses power and may have a read-only root.

Left alone, numba fails at every start once a cache file is cut short, fails on import if it has nowhere to
write, and keeps a kernel whose callee in another file has changed. Here each of those just compiles again.
Nor does it read a cache that it cannot write, such as the one that the installer leaves beside the sources.
"""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core import caching, config
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

_fingerprints: dict[str, int] = {}  # by module: its source, and that of the kernels that it imports


class _Cache(caching.FunctionCache):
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
        # numba's own would first import its whole compiler, and scipy if the board has it. Compiled code
        # needs only the allocator, and the symbols that importing `hashing` defines.
        from numba.cpython import hashing  # noqa: F401

        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(
            Exception
        ):  # a full or read-only disk, or a damaged index that cannot be cleared
            super().save_overload(signature, compiled)


class _BesideTheSource(caching._SourceFileBackedLocatorMixin, caching._CacheLocator):
    def __init__(self, function: Callable[..., Any], file: str) -> None:
        self._py_file, self._lineno = file, function.__code__.co_firstlineno

    def get_cache_path(self) -> str:
        return str(Path(self._py_file).parent / "__pycache__")

    def ensure_cache_path(self) -> None:
        """It need not be writable."""


class _InstalledFiles(caching.CompileResultCacheImpl):
    _locator_classes = (_BesideTheSource,)


class _Installed(_Cache):
    """The cache beside the source, only read. Kernels that it lacks are kept in `spare`."""

    _impl_class = _InstalledFiles

    def __init__(self, function: Callable[..., Any], spare: Any) -> None:
        super().__init__(function)
        self._spare = spare

    def load_overload(self, signature: Any, context: Any) -> Any:
        return super().load_overload(signature, context) or self._spare.load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._spare.save_overload(signature, compiled)


def keep_on_disk(dispatcher: Dispatcher) -> None:
    function = dispatcher.py_func
    with contextlib.suppress(RuntimeError, OSError):  # nowhere to write
        dispatcher._cache = _Cache(function)
    beside = _BesideTheSource(function, function.__code__.co_filename).get_cache_path()
    if not config.CACHE_DIR and dispatcher._cache.cache_path != beside:
        with contextlib.suppress(RuntimeError, OSError):  # no source file
            dispatcher._cache = _Installed(function, dispatcher._cache)
