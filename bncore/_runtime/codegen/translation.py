"""numba's part of compiling: from Python to LLVM's language."""

from typing import Any, NamedTuple

from numba.core import bytecode, compiler, environment, typed_passes, untyped_passes
from numba.core.registry import cpu_target

from bncore._runtime.codegen import builders
from bncore._runtime.codegen.kernel_cache import fingerprint
from bncore._runtime.codegen.linking import Library
from bncore._runtime.codegen.lowering import Lowering
from bncore._runtime.codegen.short_cuts import Rejoining, Rewrites, SingleAssignment, Typing, size_in_memory

MOST_INLINED = 40_000  # characters of LLVM's language, with all that a kernel itself inlines
NEEDLESS_PASSES = (
    # Kernels have no comprehensions, inner functions, `with`, `literally` or expressions on whole arrays.
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.WithLifting,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    typed_passes.NopythonRewrites,
    typed_passes.DumpParforDiagnostics,
    # LLVM does the inlining.
    untyped_passes.InlineInlinables,
    typed_passes.InlineOverloads,
    # Later passes do this one's work again.
    untyped_passes.IRProcessing,
)
SHORTER_PASSES = {
    untyped_passes.GenericRewrites: Rewrites,
    untyped_passes.ReconstructSSA: SingleAssignment,
    typed_passes.PreLowerStripPhis: Rejoining,
    typed_passes.NativeLowering: Lowering,
}


class Body(NamedTuple):
    """A kernel for one list of argument types, as other kernels call it."""

    signature: Any
    descriptor: Any
    library: Library


class Entry(NamedTuple):
    """A `Body` that is all machine code, with the wrapper by which Python calls it and the objects that this needs."""

    signature: Any
    descriptor: Any
    library: Library
    environment: Any


class _Pipeline(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        needless: tuple[Any, ...] = NEEDLESS_PASSES
        if not self.state.flags.nrt:  # this one marks where each reference is let go
            needless += (typed_passes.IRLegalization,)
        passes.passes = [(SHORTER_PASSES.get(step, step), why) for step, why in passes.passes if step not in needless]
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.targetctx.get_abi_sizeof = size_in_memory  # the context is this kernel's own copy
        state.func_id = bytecode.FunctionIdentity.from_function(function)
        state.func_id.unique_id = int(fingerprint(function)[:15], 16)  # a part of its name; numba's is a serial number
        untyped_passes.ExtractByteCode().run_pass(state)
        state.lifted = ()
        state.lifted_from = None
        return self._compile_bytecode()


def translate(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Body:
    """If the kernel is too large to inline, this also sets the making of its machine code going."""
    builders.wake()
    flags: Any = compiler.Flags()
    cpu_target.options.parse_as_flags(flags, options)
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    library = Library()
    contexts = Typing(cpu_target.typing_context, options["_nrt"]), cpu_target.target_context
    result = _Pipeline(*contexts, library, arguments, None, flags, {}).compile_extra(function)
    result.fndesc.typemap = result.fndesc.calltypes = None  # large, of no more use, and not to be pickled
    if library.size > MOST_INLINED and not flags.forceinline:
        library = library.built(result.fndesc.llvm_func_name)
    return Body(result.signature, result.fndesc, library)


def wrap(body: Body, options: dict[str, Any]) -> Entry:
    """The wrapper unpacks Python's objects and releases the GIL."""
    descriptor = body.descriptor
    context = cpu_target.target_context.subtarget(enable_nrt=options["_nrt"])
    context.refresh()
    objects = environment.Environment.from_fndesc(descriptor)
    library = Library()
    library.add_linking_library(body.library.built(descriptor.llvm_func_name))
    with context.push_code_library(library):
        context.create_cpython_wrapper(library, descriptor, objects, None, release_gil=True)
    library = library.built(descriptor.llvm_cpython_wrapper_name, context.get_env_name(descriptor), level=1)
    return Entry(body.signature, descriptor, library, objects)
