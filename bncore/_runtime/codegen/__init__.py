"""From a kernel's Python to machine code.

Left to itself, numba optimises a function and makes machine code of it, and then does both again inside each caller
and each caller's caller, all on one core. Here numba only translates a kernel to LLVM's language (`translation`), by
shorter ways than its own (`short_cuts`, `lowering`, `aggregates`). A small kernel is later inlined in its callers; a
large one becomes machine code once, and is called by name (`linking`). That is done in other processes (`builders`,
`machine_code`), while numba goes on to the next kernel.
"""
