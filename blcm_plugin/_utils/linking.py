"""Let kernels call a large kernel through a symbol.

Numba copies each callee into its caller, and optimizes and compiles the copy again, so the Newton solver alone
would be compiled seven times. The speed of a large callee gains nothing from that.
"""

import hashlib
from copy import copy
from functools import partial
from pkgutil import resolve_name
from typing import Any

from llvmlite import binding, ir
from numba.core.registry import CPUDispatcher

MAX_COPIED_BYTES = 12_000  # of bitcode; a smaller callee is copied, so that it can be inlined


class LinkingDispatcher(CPUDispatcher):
    def add_overload(self, result: Any) -> None:
        """Called with the compiled or cached code for one signature."""
        super().add_overload(result)
        result.library._reload_init.update(result.reload_init)  # numba drops them from a cached library
        name, argument_types = f"{self.py_func.__module__}:{self.py_func.__qualname__}", result.signature.args
        descriptor = copy(result.fndesc)  # its own name has a counter, which differs between processes
        descriptor.mangled_name = "blcm_" + hashlib.sha256(f"{name}{argument_types}".encode()).hexdigest()
        binding.add_symbol(descriptor.mangled_name, result.library.get_pointer_to_function(result.fndesc.mangled_name))
        if len(result.library._get_module_for_linking().as_bitcode()) > MAX_COPIED_BYTES:
            library = _build_empty_library(result.library.codegen, descriptor.mangled_name)
            library._reload_init.add(partial(_load_callee, name, argument_types))  # runs before a cached caller loads
            self.targetctx.remove_user_function(result.entry_point)
            self.targetctx.insert_user_function(result.entry_point, descriptor, [library])


def _build_empty_library(codegen: Any, name: str) -> Any:
    library = codegen.create_library(name)
    module = library.create_ir_module(name)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), []), f"{name}_unused")  # numba requires one
    ir.IRBuilder(function.append_basic_block()).ret_void()
    library.add_ir_module(module)
    return library


def _load_callee(name: str, argument_types: tuple[Any, ...]) -> None:
    resolve_name(name).compile(argument_types)
