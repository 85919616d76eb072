"""The one place that sets numba's options and keeps its disk cache sound."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba._dispatcher import compute_fingerprint
from numba.core import caching, cgutils, types
from numba.core.runtime import rtsys
from numba.extending import intrinsic, overload, register_jitable

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R")

# No fast-math: it may reorder sums, and then the answer would depend on the batching.
OPTIONS = {"error_model": "numpy"}
ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (streamml[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

# Called before each compilation that the disk cache could not spare.
compile_listeners: list[Callable[[], None]] = []
_machine_code: dict[tuple[Any, bytes], Callable[..., Any]] = {}


def kernel(function: F) -> F:
    """Compile a function that Python calls. It runs without the GIL and is cached on disk."""
    return _compile(function)


def lean_kernel(function: F) -> F:
    """A `kernel` that allocates nothing, and so skips reference counting in its loops."""
    return _compile(function, _nrt=False)


def helper(function: F) -> F:
    """Mark a small function that kernels call. It is inlined there, and stays plain Python elsewhere."""
    return cast(F, register_jitable(forceinline=True, **OPTIONS)(function))


def bind(function: Callable[..., R], fixed: tuple[Any, ...], *others: Any) -> Callable[..., R]:
    """The kernel's machine code with its first arguments filled in, which skips dispatch on each call.

    `others` are examples of the remaining arguments. Nothing checks their types afterwards, so this is for
    buffers that the caller itself owns.
    """
    if numba.config.DISABLE_JIT:
        return functools.partial(function, *fixed)
    key = function, compute_fingerprint((*fixed, *others))  # far quicker than `typeof`
    if key not in _machine_code:
        _machine_code[key] = cast(Any, function).compile(tuple(map(numba.typeof, (*fixed, *others))))
    return functools.partial(_machine_code[key], *fixed)


def prefetch(table: Any, row: int) -> None:
    """Ask the processor to start loading `table[row]`."""


@overload(prefetch, jit_options={"forceinline": True})
def _compiled_prefetch(table, row):  # type: ignore[no-untyped-def]
    return lambda table, row: _prefetch_address(
        numba.intp(table.ctypes.data) + numba.intp(row) * table.strides[0]
    )


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_address(_context: Any, address: Any) -> Any:
    def generate(_target: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        int32 = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for_writing, keep_close, data_cache = int32(1), int32(3), int32(1)
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        builder.call(function, [pointer, for_writing, keep_close, data_cache])

    return types.void(address), generate


def _compile(function: F, **options: Any) -> F:
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS, **options)(function)
    # numba raises RuntimeError when no folder is writable; each process then compiles for itself.
    with contextlib.suppress(RuntimeError):
        if not numba.config.DISABLE_JIT:
            compiled._cache = _SourceAwareCache(function)
    return cast(F, compiled)


@functools.cache
def _source_and_imports(path: Path) -> tuple[bytes, list[Path]]:
    source = path.read_bytes()
    modules = []
    for package, names in _IMPORT.findall(source.decode()):
        modules += [package, *(f"{package}.{name}" for name in re.findall(r"\w+", names))]
    files = (ROOT / f"{module.replace('.', '/')}.py" for module in modules)
    return source, [file for file in files if file.is_file()]


@functools.cache
def source_digest(path: Path) -> str:
    """Digest a file together with every streamml module that it imports, however indirectly."""
    files = [path]
    for file in files:
        files += [other for other in dict.fromkeys(_source_and_imports(file)[1]) if other not in files]
    return hashlib.sha256(b"".join(_source_and_imports(file)[0] for file in files)).hexdigest()


class _SourceAwareCache(caching.FunctionCache):
    """numba's own cache watches only the kernel's file, though code from other files is compiled in.

    It also numbers a kernel's signatures in one shared index, which two processes can race on.
    Here each signature has an index of its own.
    """

    def _select_index(self, signature: Any, codegen: Any) -> None:
        variant = repr((str(signature), codegen.magic_tuple(), numba.config.BOUNDSCHECK))
        self._cache_file = caching.IndexDataCacheFile(
            cache_path=self._cache_path,
            filename_base=f"{self._impl.filename_base}.{hashlib.sha256(variant.encode()).hexdigest()[:16]}",
            source_stamp=source_digest(Path(self._py_func.__code__.co_filename)),
        )

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        self._select_index(sig, target_context.codegen())
        # numba would first import its whole compiler and SciPy, though loaded code needs only the runtime.
        rtsys.initialize(target_context)
        cached = None
        with self._guard_against_spurious_io_errors():
            cached = self._load_overload(sig, target_context)
        if cached is None:
            for listener in compile_listeners:
                listener()
        return cached

    def save_overload(self, sig: Any, data: Any) -> None:
        self._select_index(sig, data.codegen)
        with contextlib.suppress(OSError):  # a full disk costs only a later recompilation
            super().save_overload(sig, data)
