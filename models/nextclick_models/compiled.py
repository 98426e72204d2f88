"""The one decorator for functions that Numba compiles."""

import ast
import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from numba import njit


def compiled[Function: Callable](*, fastmath: bool = False, inline: bool = False) -> Callable[[Function], Function]:
    """`njit` without the GIL, cached on disk where there is a place to write.

    Numba compiles in the constants and functions of other files, but checks its cache against the function's own file
    alone. It names cache files after the function, so the name gets a digest of every file that this one imports.
    """

    def decorate(function: Function) -> Function:
        function.__qualname__ += f"_{_digest(Path(inspect.getfile(function)), function.__module__)}"
        options: dict[str, Any] = {"nogil": True, "fastmath": fastmath, "inline": "always" if inline else "never"}
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # neither NUMBA_CACHE_DIR, the package nor the user's cache folder is writable
            return njit(**options)(function)

    return decorate


@cache
def _digest(file: Path, module: str) -> str:
    """Of a module, and of those that it imports from its own package, directly or not."""
    root = file.parents[module.count(".")]
    files, pending = {file}, [file]
    while pending:
        new = _imported_files(pending.pop(), root) - files
        files |= new
        pending += new
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files))).hexdigest()[:12]


@cache
def _imported_files(file: Path, root: Path) -> set[Path]:
    package, modules = ".".join(file.parent.relative_to(root).parts), []
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            modules += [source, *(f"{source}.{alias.name}" for alias in node.names)]
    own = [root.joinpath(*name.split(".")) for name in modules if name.split(".")[0] == package.split(".")[0]]
    return {path for stem in own for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()}
