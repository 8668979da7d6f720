"""Deciding which lean functions must count references all the same.

A lean function counts none, so an array that it has read from a field lives only as long as that field holds it. Any
callee that is given a struct could replace the field. So a function that holds an array across such a call is compiled
with counting, which keeps the array alive.
"""

from typing import Any

from numba import types
from numba.core import analysis, ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import AnalysisPass, register_pass
from numba.core.typed_passes import PreLowerStripPhis

from slabfit.jit.lowering import MethodType, StructType


@register_pass(mutates_CFG=False, analysis_only=True)
class _CountWhereNeeded(AnalysisPass):
    _name = "slabfit_count_where_needed"

    def __init__(self) -> None:
        AnalysisPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        if not state.targetctx.enable_nrt and _holds_array_across_call(state):
            state.targetctx = state.targetctx.subtarget(enable_nrt=True)
            vars(state.targetctx).pop("nrt", None)  # A cached property, which would go on ignoring references.
        return False


def _holds_array_across_call(state: Any) -> bool:
    """Whether an array is passed to a call that can set fields, or is used after one. Arguments are the caller's."""
    blocks = state.func_ir.blocks
    graph = analysis.compute_cfg_from_blocks(blocks)
    uses = analysis.compute_use_defs(blocks)
    live_on_entry = analysis.compute_live_map(graph, blocks, uses.usemap, uses.defmap)
    arguments = {own.target.name for own in blocks[min(blocks)].find_insts(ir.Assign) if isinstance(own.value, ir.Arg)}
    for label, block in blocks.items():
        live = set().union(*(live_on_entry[successor] for successor, _ in graph.successors(label)))
        for statement in reversed(block.body):
            if isinstance(statement, ir.Del):
                continue
            assigned = {statement.target.name} if isinstance(statement, ir.Assign) else set()
            live = (live | {variable.name for variable in statement.list_vars()}) - assigned
            if _can_set_fields(statement, state.typemap):
                models = (state.targetctx.data_model_manager[state.typemap[name]] for name in live - arguments)
                if any(model.contains_nrt_meminfo() for model in models):
                    return True
    return False


def _can_set_fields(statement: Any, typemap: Any) -> bool:
    call = getattr(statement, "value", None)
    if not (isinstance(call, ir.Expr) and call.op == "call"):
        return False
    if isinstance(typemap[call.func.name], MethodType):
        return True
    given_struct = any(isinstance(typemap[argument.name], StructType) for argument in call.args)
    return given_struct and isinstance(typemap[call.func.name], types.Dispatcher)


class Pipeline(CompilerBase):
    """Numba's own, with that one decision more."""

    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_CountWhereNeeded, PreLowerStripPhis)
        passes.finalize()
        return [passes]
