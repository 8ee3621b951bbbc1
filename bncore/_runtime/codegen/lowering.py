"""numba's last step, from its own language to LLVM's, with what kernels do most often written in fewer instructions.

Indexing, slicing, loops and calls make up two thirds of numba's. Each costs time to make, to print and to optimise
away. A short cut gives None where it does not apply, and numba then does as it always does.
"""

import operator
from collections import Counter
from typing import Any

from numba.core import analysis, cgutils, compiler_machinery, ir, ir_utils, lowering, typed_passes, types

from bncore._runtime.codegen.aggregates import ENDLESS, ONE, OWNER, PARENT, SHAPE, ZERO, Span, field, locate, reshaped
from bncore._runtime.codegen.short_cuts import Typing


class _Lower(lowering.Lower):
    def _find_singly_assigned_variable(self) -> None:
        """These need no place in memory. numba takes only those that stay within one block."""
        if self.context.enable_nrt:  # references are let go through that place
            super()._find_singly_assigned_variable()
            return
        blocks = self.blocks
        assigned = [(step.target.name, at) for at in blocks for step in blocks[at].find_insts(ir.Assign)]
        times = Counter(name for name, _ in assigned)
        homes = {name: at for name, at in assigned if times[name] == 1}
        dominators = analysis.compute_cfg_from_blocks(blocks).dominators()
        for at, names in analysis.compute_use_defs(blocks).usemap.items():
            for name in names & homes.keys():
                if homes[name] >= at or homes[name] not in dominators.get(at, ()):
                    del homes[name]
        self._singly_assigned_vars = homes.keys() - analysis.must_use_alloca(blocks)
        self._blk_local_varmap: dict[str, Any] = {}

    def delvar(self, name: str) -> None:
        """Forgetting a variable matters only if it may hold a reference."""
        model = self.context.data_model_manager[self.typeof(name)]
        if self.context.enable_nrt and model.contains_nrt_meminfo():
            super().delvar(name)

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        short_cut = SHORT_CUTS.get(expression.op)
        value = short_cut(self, kind, expression) if short_cut else None
        return super().lower_expr(kind, expression) if value is None else value

    def lower_binop(self, kind: Any, expression: Any, operation: Any) -> Any:
        """Only a power has a form of its own for a constant operand; numba looks for one every time."""
        if operation in (operator.pow, operator.ipow):
            return super().lower_binop(kind, expression, operation)
        context, signature = self.context, self.fndesc.calltypes[expression]
        operands = list(map(self._cast_var, (expression.lhs, expression.rhs), signature.args, strict=True))
        typing = Typing(context.typing_context, context.enable_nrt)
        function = typing.resolve_value_type(operation)
        emit = context.get_function(function, typing.resolve_function_type(function, signature.args, {}))
        return context.cast(self.builder, emit(self.builder, operands), signature.return_type, kind)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> None:
        if (part := self._part(target, index, is_element=True)) is None:
            super().lower_setitem(target, index, value, signature)
            return
        given, stored = signature.args[2], self.typeof(target.name).dtype
        number = self.context.cast(self.builder, self._cast_var(value, given), given, stored)
        self.context.pack_value(self.builder, stored, number, part[0])

    def _index(self, kind: Any, expression: Any) -> Any:
        """An element of an array, or a view of it."""
        index = expression.index if expression.op == "getitem" else expression.index_var
        is_element = isinstance(kind, types.Number | types.Boolean)
        if index is None or not (is_element or getattr(kind, "layout", None) == "C"):
            return None
        if (part := self._part(expression.value, index, is_element)) is None:
            return None
        builder, context, stored = self.builder, self.context, self.typeof(expression.value.name).dtype
        if is_element:
            return context.cast(builder, context.unpack_value(builder, stored, part[0]), stored, kind)
        whole = self.loadvar(expression.value.name)
        view = self._made_of(kind, field(builder, whole, OWNER), field(builder, whole, PARENT))
        view = reshaped(builder, view, *part, context.get_abi_sizeof(context.get_data_type(stored)))
        self.incref(kind, view)
        return view

    def _part(self, array: Any, index: Any, is_element: bool) -> tuple[Any, list[Any]] | None:
        """As `aggregates.locate`, for a C-ordered array of numbers whose bounds are not checked."""
        kind, index_kind = self.typeof(array.name), self.typeof(index.name)
        if not isinstance(kind, types.Array) or kind.layout != "C" or not kind.aligned:
            return None
        is_tuple = isinstance(index_kind, types.BaseTuple)
        kinds = list(index_kind) if is_tuple else [index_kind]
        has_span = bool(kinds) and isinstance(kinds[-1], types.SliceType) and not kinds[-1].has_step
        integers = kinds[: len(kinds) - has_span]
        if not all(isinstance(each, types.Integer) for each in integers) or is_element != (len(integers) == kind.ndim):
            return None
        if self.context.enable_boundscheck or not isinstance(kind.dtype, types.Number | types.Boolean):
            return None
        builder, indices = self.builder, self.loadvar(index.name)
        places: list[Any] = []
        for axis, each in enumerate(kinds):
            place = field(builder, indices, axis) if is_tuple else indices
            if axis < len(integers):
                word = types.intp if each.signed else types.uintp
                places.append((self.context.cast(builder, place, each, word), each.signed))
            else:
                places.append(Span(field(builder, place, 0), field(builder, place, 1)))
        return locate(builder, self.loadvar(array.name), kind.ndim, places)

    def _call(self, kind: Any, call: Any) -> Any:
        function, signature = self.typeof(call.func.name), self.fndesc.calltypes[call]
        if call.kws or call.vararg or kind != signature.return_type:
            return None
        if isinstance(function, types.Dispatcher):
            return self._call_kernel(function, signature, call)
        builtin, builder = getattr(function, "typing_key", None), self.builder
        if builtin is bool and signature.args == (types.boolean,):
            return self._cast_var(call.args[0], types.boolean)
        if builtin is len and isinstance(signature.args[0], types.Array):
            return field(builder, self.loadvar(call.args[0].name), SHAPE, 0)
        if builtin is range and len(call.args) < 3:
            bounds = [self._cast_var(bound, kind.dtype) for bound in call.args]
            word = bounds[0].type
            return self._made_of(kind, *[word(0), *bounds, word(1)][-3:])
        if builtin is slice and len(call.args) == 2:
            start, stop = map(self._bound, call.args, (ZERO, ENDLESS), strict=True)
            return None if start is None or stop is None else self._made_of(kind, start, stop, ONE)
        return None

    def _bound(self, bound: Any, default: Any) -> Any:
        kind = self.typeof(bound.name)
        if isinstance(kind, types.Integer):
            return self._cast_var(bound, types.intp)
        return default if kind == types.none else None

    def _call_kernel(self, function: Any, signature: Any, call: Any) -> Any:
        """An error passes straight through to this kernel's caller."""
        body_for, builder, context = getattr(function.dispatcher, "body_for", None), self.builder, self.context
        kind = signature.return_type
        if body_for is None or isinstance(kind, types.Optional) or hasattr(builder, "_in_try_block"):
            return None
        body = body_for(signature.args)
        self.library.add_linking_library(body.library)
        values = self.fold_call_args(function, signature, call.args, None, ())
        arguments = context.get_arg_packer(signature.args).as_arguments(builder, values)
        result = cgutils.alloca_once(builder, self.call_conv.get_return_type(kind).pointee)
        errors = self.call_conv._get_excinfo_argument(self.function)
        status = builder.call(context.declare_function(self.module, body.descriptor), [result, errors, *arguments])
        with builder.if_then(builder.icmp_signed("!=", status, status.type(0)), likely=False):
            builder.ret(status)
        return context.get_returned_value(builder, kind, builder.load(result))

    def _begin_loop(self, kind: Any, expression: Any) -> Any:
        """One in steps of 1 needs only its counter and its end; numba's also counts the steps that are left."""
        if not self._is_in_steps_of_one(expression):
            return None
        builder, steps = self.builder, self.loadvar(expression.value.name)
        start, stop = field(builder, steps, 0), field(builder, steps, 1)
        return self._made_of(kind, cgutils.alloca_once_value(builder, start), stop)

    def _next_step(self, kind: Any, expression: Any) -> Any:
        """A pair: the counter, and whether it is short of the end."""
        if not self._is_in_steps_of_one(self._definition(expression.value)):
            return None
        builder, state = self.builder, self.loadvar(expression.value.name)
        counter, stop = field(builder, state, 0), field(builder, state, 1)
        value = builder.load(counter)
        builder.store(builder.add(value, value.type(1), flags=["nsw"]), counter)
        return self._made_of(kind, value, builder.icmp_signed("<", value, stop))

    def _is_in_steps_of_one(self, start: Any) -> bool:
        """Whether this begins a loop over a `range` of one or two arguments."""
        call: Any = self._definition(start.value) if getattr(start, "op", None) == "getiter" else None
        is_call = getattr(call, "op", None) == "call" and not call.vararg
        return is_call and getattr(self.typeof(call.func.name), "typing_key", None) is range and len(call.args) < 3

    def _half_of_pair(self, kind: Any, expression: Any) -> Any:
        value = field(self.builder, self.loadvar(expression.value.name), int(expression.op == "pair_second"))
        self.incref(kind, value)
        return value

    def _definition(self, variable: Any) -> Any:
        return ir_utils.guard(ir_utils.get_definition, self.func_ir, variable)

    def _made_of(self, kind: Any, *fields: Any) -> Any:
        """A value with these first fields, and zeros in the rest."""
        aggregate = self.context.get_value_type(kind)(None)
        for place, value in enumerate(fields):
            aggregate = self.builder.insert_value(aggregate, value, place)
        return aggregate


SHORT_CUTS = {
    "getitem": _Lower._index,
    "static_getitem": _Lower._index,
    "call": _Lower._call,
    "getiter": _Lower._begin_loop,
    "iternext": _Lower._next_step,
    "pair_first": _Lower._half_of_pair,
    "pair_second": _Lower._half_of_pair,
}


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class Lowering(typed_passes.NativeLowering):
    """The pass that takes the place of numba's."""

    _name = "bncore_lowering"
    lowering_class = _Lower
