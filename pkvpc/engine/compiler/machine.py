"""LLVM's intermediate language as machine code for this processor."""

import threading
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

_LOCK = threading.Lock()


def assemble(module: ir.Module, *, wide: bool = False) -> Any:
    """An execution engine. The addresses that it gives are good for as long as it lives.

    With `wide` it uses all of this processor's vector instructions, which changes no number.
    """
    with _LOCK:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        features = llvm.get_host_cpu_features().flatten() if wide else ""
        machine = target.create_target_machine(features=features, opt=2, jit=True)
        parsed = llvm.parse_assembly(str(module))
        parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
        parsed.verify()
        passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
        passes.getModulePassManager().run(parsed, passes)
        engine = llvm.create_mcjit_compiler(parsed, machine)
        engine.finalize_object()
        return engine
