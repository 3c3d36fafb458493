"""How the engine's functions are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import binding as llvm
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

F = TypeVar("F", bound=Callable[..., Any])

# The engine allocates nothing, so Numba's runtime and its reference counting are switched off.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def inlined(function: F) -> F:
    """A piece of the engine, which only compiled code can call. A call costs nothing."""
    return cast(F, _piece(function, forceinline=True))


def stage(function: F) -> F:
    """A piece that stays a function. LLVM takes less time over several than over one of all."""
    return cast(F, _piece(function, forceinline=False))


def _piece(function: Callable[..., Any], forceinline: bool) -> Any:
    options = {"nopython": True, "forceinline": forceinline, "no_cpython_wrapper": True, **OPTIONS}
    return _PieceDispatcher(function, targetoptions=options, pipeline_class=_PieceCompiler)


class _PieceDispatcher(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Numba would compile a piece again for every width of integer, and every constant."""
        plain = [
            types.int64 if isinstance(t, types.Integer) else types.unliteral(t) for t in arguments
        ]
        return super().get_call_template(plain, keywords)


class _Piece(JITCodeLibrary):  # type: ignore[misc]
    """Numba would optimise each piece, and make machine code of it, with all the pieces below it.

    Only the whole engine ever runs. Leaving that work out saves two fifths of the compilation.
    """

    _final_module: Any

    def _optimize_final_module(self) -> None:
        self._shared_module = whole = self._final_module  # what callers link in
        for function in whole.functions:
            if not function.is_declaration:
                function.linkage = "linkonce_odr"
        # Numba only looks for the piece's environment in what is left to it.
        environments = (str(each) for each in whole.global_variables if "NumbaEnv" in each.name)
        self._final_module = llvm.parse_assembly("\n".join(environments))


class _PieceCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Piece(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
