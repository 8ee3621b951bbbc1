"""LLVM's part of compiling. Run as a program, it does so for each pickled job on its input.

It imports nothing of bncore or numba, so that it starts at once.
"""

import pickle
import sys
from contextlib import suppress
from typing import Any

from llvmlite import binding as llvm


def link(sources: list[str], context: Any = None) -> Any:
    """One module from the texts of several, which may define the same functions."""
    whole, *parts = (llvm.parse_assembly(source, context) for source in sources)
    for module in (whole, *parts):
        for function in module.functions:
            if not function.is_declaration:
                function.linkage = "weak_odr"  # or the linker drops those that nothing has called yet
    for part in parts:
        whole.link_in(part)
    return whole


def build(sources: list[str], exported: list[str], level: int, target: dict[str, Any]) -> bytes:
    """Optimise modules of LLVM's language together, and give an object file that shows only the `exported` names."""
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(opt=level, **target)
    module = link(sources, llvm.create_context())
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration:
            value.linkage = "external" if value.name in exported else "internal"

    options = llvm.create_pipeline_tuning_options(speed_level=level)
    options.loop_vectorization = True
    options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    # Needless counting of references is dropped first, since it would keep loops from being vectorised.
    tidying = llvm.create_new_module_pass_manager()
    tidying.add_sroa_pass()
    tidying.add_instruction_combine_pass()
    tidying.add_simplify_cfg_pass()
    tidying.add_refprune_pass()
    tidying.run(module, builder)
    optimising = builder.getModulePassManager()
    optimising.add_refprune_pass()
    optimising.run(module, builder)
    return bytes(machine.emit_object(module))


def serve() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # whoever asked has gone
        while True:
            sys.stdout.buffer.write(pickle.dumps(build(*pickle.load(sys.stdin.buffer))))
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
