"""Steps of numba's translation, done with less work. The code that comes out is the same once it is optimised."""

import operator
from functools import cache
from typing import Any

from numba.core import compiler_machinery, ir_utils, lowering, ssa, typed_passes, types
from numba.core.registry import cpu_target
from numba.cpython import slicing

DATA, SHAPE = 4, 5  # among the fields of an array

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


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class SingleAssignment(compiler_machinery.FunctionPass):
    """Gives each assignment its own variable. numba's pass also finds their lifetimes, which typing does not need."""

    _name = "bncore_single_assignment"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        state.func_ir = ssa.reconstruct_ssa(state.func_ir)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


class _Lower(lowering.Lower):
    def delvar(self, name: str) -> None:
        """Forgetting a variable matters only if it may hold a reference."""
        model = self.context.data_model_manager[self.typeof(name)]
        if self.context.enable_nrt and model.contains_nrt_meminfo():
            super().delvar(name)

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        if expression.op in ("getitem", "static_getitem") and isinstance(kind, types.Number | types.Boolean):
            index = expression.index if expression.op == "getitem" else expression.index_var
            if index is not None and (element := self._element(expression.value, index)) is not None:
                array = self.typeof(expression.value.name)
                value = self.context.unpack_value(self.builder, array.dtype, element)
                return self.context.cast(self.builder, value, array.dtype, kind)
        return super().lower_expr(kind, expression)

    def lower_binop(self, kind: Any, expression: Any, operation: Any) -> Any:
        """Only a power has a form of its own for a constant operand; numba looks for one every time."""
        if operation in (operator.pow, operator.ipow):
            return super().lower_binop(kind, expression, operation)
        context, signature = self.context, self.fndesc.calltypes[expression]
        operands = [
            context.cast(self.builder, self.loadvar(operand.name), self.typeof(operand.name), wanted)
            for operand, wanted in zip((expression.lhs, expression.rhs), signature.args, strict=True)
        ]
        typing = Typing(context.typing_context, context.enable_nrt)
        function = typing.resolve_value_type(operation)
        emit = context.get_function(function, typing.resolve_function_type(function, signature.args, {}))
        return context.cast(self.builder, emit(self.builder, operands), signature.return_type, kind)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> None:
        if (element := self._element(target, index)) is None:
            super().lower_setitem(target, index, value, signature)
            return
        array = self.typeof(target.name)
        number = self.context.cast(self.builder, self.loadvar(value.name), self.typeof(value.name), signature.args[2])
        number = self.context.cast(self.builder, number, signature.args[2], array.dtype)
        self.context.pack_value(self.builder, array.dtype, number, element)

    def _element(self, array: Any, index: Any) -> Any:
        """The address of one number in a C-ordered array; None for any other indexing, or if bounds are checked."""
        kind, index_kind = self.typeof(array.name), self.typeof(index.name)
        is_tuple = isinstance(index_kind, types.BaseTuple)
        kinds = list(index_kind) if is_tuple else [index_kind]
        if not isinstance(kind, types.Array) or kind.layout != "C" or kind.ndim != len(kinds):
            return None
        if self.context.enable_boundscheck or not all(isinstance(each, types.Integer) for each in kinds):
            return None
        if not kind.aligned or not isinstance(kind.dtype, types.Number | types.Boolean):
            return None
        builder, fields, indices = self.builder, self.loadvar(array.name), self.loadvar(index.name)
        offset = None
        for axis, each in enumerate(kinds):
            place = builder.extract_value(indices, axis) if is_tuple else indices
            place = self.context.cast(builder, place, each, types.intp if each.signed else types.uintp)
            length = builder.extract_value(fields, [SHAPE, axis])
            if each.signed:
                place = slicing.fix_index(builder, place, length)  # a negative one counts from the end
            offset = place if offset is None else builder.add(builder.mul(offset, length), place)
        return builder.gep(builder.extract_value(fields, DATA), [offset])


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class Lowering(typed_passes.NativeLowering):
    """numba's last step, from its own language to LLVM's."""

    _name = "bncore_lowering"
    lowering_class = _Lower
