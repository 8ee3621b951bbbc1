"""Steps of numba's translation, done with less work. The code that comes out is the same once it is optimised."""

from functools import cache
from typing import Any

from numba.core import compiler_machinery, ir_utils, rewrites, ssa, transforms, typed_passes, types
from numba.core.registry import cpu_target

_signatures: dict[Any, Any] = {}


class Typing:
    """numba's typing context, which now remembers what its own functions and operators return."""

    def __init__(self, context: Any, counts_references: bool) -> None:
        self._context = context
        self._counts_references = counts_references

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or isinstance(function, types.Dispatcher):
            return self._context.resolve_function_type(function, arguments, keywords)
        key = function, tuple(arguments), self._counts_references
        if _signatures.get(key) is None:
            _signatures[key] = self._context.resolve_function_type(function, arguments, keywords)
        return _signatures[key]


@cache
def size_in_memory(kind: Any) -> int:
    """Of one of LLVM's types. numba builds a whole module to find that out, for every variable."""
    return int(cpu_target.target_context.get_abi_sizeof(kind))


class _Pass(compiler_machinery.FunctionPass):
    def __init__(self) -> None:  # numba's is abstract
        super().__init__()


# numba ends each of the next three passes by finding every variable's lifetime, which no later pass reads.


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class Rewrites(_Pass):
    """Marks the indices and exceptions that are constants, and gives each loop one way back to its start."""

    _name = "bncore_rewrites"

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        for kind in rewrites.rewrite_registry.rewrites["before-inference"]:
            rewrite = kind(state)
            for label in blocks:
                while rewrite.match(state.func_ir, blocks[label], state.typemap, state.calltypes):
                    blocks[label] = rewrite.apply()
        state.func_ir.blocks = transforms.canonicalize_cfg(blocks)
        return True


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class SingleAssignment(_Pass):
    """Gives each assignment its own variable."""

    _name = "bncore_single_assignment"

    def run_pass(self, state: Any) -> bool:
        return _take(state, ssa.reconstruct_ssa(state.func_ir))


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class Rejoining(typed_passes.PreLowerStripPhis):
    """Once those variables have types, lets the paths that meet assign to one again."""

    _name = "bncore_rejoining"

    def run_pass(self, state: Any) -> bool:
        return _take(state, self._strip_phi_nodes(state.func_ir))


def _take(state: Any, function: Any) -> bool:
    state.func_ir = function
    function._definitions = ir_utils.build_definitions(function.blocks)
    return True
