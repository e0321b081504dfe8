"""Compile numerical kernels with numba, and cache them on disk."""

import ast
import hashlib
import inspect
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np
from numba.core import config, event

from .linking import LinkingDispatcher


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, release the GIL, and cache on disk if a cache directory is writable."""
    return _compile(function, {"contract"})


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` that only other kernels call. Without an entry point for Python it compiles faster."""
    return _compile(function, {"contract"}, is_inner=True)


def reduction_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """An `inner_kernel` whose sums may be reordered, which lets them be vectorized."""
    return _compile(function, {"contract", "reassoc"}, is_inner=True)


def _compile[Function: Callable[..., Any]](function: Function, fastmath: set[str], is_inner: bool = False) -> Function:
    if vars(config)["DISABLE_JIT"]:
        return function
    options: dict[str, Any] = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    options |= {"fastmath": fastmath, "no_cpython_wrapper": is_inner}
    dispatcher: Any = LinkingDispatcher(function, targetoptions=options)
    with suppress(RuntimeError):  # no writable directory: every process compiles
        dispatcher.enable_caching()
        # Numba's stamp covers one file, but a kernel embeds the kernels and constants that it imports.
        dispatcher._cache._cache_file._source_stamp = _hash_sources(Path(inspect.getfile(function)))
    return cast(Function, dispatcher)


@cache
def _hash_sources(path: Path) -> bytes:
    """Hash a module and every module that it reaches through relative imports."""
    paths = [path]
    for importer in paths:
        paths += sorted(_find_imported_files(importer).difference(paths))
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).digest()


@cache
def _find_imported_files(path: Path) -> set[Path]:
    candidates = set()
    for node in ast.parse(path.read_bytes()).body:
        if isinstance(node, ast.ImportFrom) and node.level:
            target = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            candidates |= {target.with_suffix(".py"), target / "__init__.py"}
            candidates |= {target / f"{alias.name}.py" for alias in node.names}
    return set(filter(Path.is_file, candidates))


class _CompilationNotice(event.Listener):
    """Logs one message for the first kernel that is not in the cache."""

    is_logged = False

    def on_start(self, start_event: event.Event) -> None:
        if not self.is_logged and start_event.data["dispatcher"].__module__.startswith("blcm_plugin."):
            self.is_logged = True
            logging.getLogger("blcm_plugin").warning(
                "blcm-plugin is compiling its kernels. This takes some seconds, and happens once "
                "if the package directory, the user's cache directory or NUMBA_CACHE_DIR is writable."
            )

    def on_end(self, end_event: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())

# Inside kernels: widen a code, or keep a constant from compiling its callee once more as a literal.
as_int = cast(Callable[[Any], int], np.int64)
as_bool = cast(Callable[[Any], bool], np.bool_)
