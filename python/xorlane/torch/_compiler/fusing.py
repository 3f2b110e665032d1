"""The pass over one graph: it offers each reduction, scan, top-k and sort, and records what became of it."""

import contextlib
import operator

import torch
from torch._inductor import config
from torch.fx import Graph, Node

import xorlane

from . import buffers, nodes, traffic
from .editing import Editor
from .nodes import value_of
from .optional_gradients import fold_into_kernels
from .pieces import Left, Order
from .products import Product, product_in
from .program import runner_for
from .report import Report, Taken
from .results import Fusion, fusion_for
from .scans import is_scan, take_scan
from .segments import is_segment_reduction, take_segment_reduction
from .selection import is_selection, take_selection
from .settings import Settings
from .slices import slice_before_widening
from .translate import Translation, translate

# The operators that become one call of a built-in function.
_WHOLE_CALLS = (
    (is_selection, take_selection),
    (is_scan, take_scan),
    (is_segment_reduction, take_segment_reduction),
)


def _replace(fusion: Fusion, translation: Translation, product: Product | None) -> list[str]:
    """Returns the types and shapes of the kernel's inputs."""
    piece, frame, (lead, *others) = fusion.piece, fusion.piece.frame, translation.tensors
    program, dims = translation.program, translation.dims
    pads = buffers.pads_in(fusion, translation)
    results = [
        result._replace(padding=pads[use.node][0].columns) if use.node in pads else result
        for use, result in zip(fusion.results, program.results, strict=True)
    ]
    new: dict[Node, Node] = {}
    with Editor(piece.order, fusion.place, piece.seed) as editor:
        inputs = product.operands_in(frame, lead, editor) if product else [editor.in_frame(lead, frame, dims)]
        program = program._replace(results=results, factors=len(inputs) if product else 0)
        inputs += [editor.in_frame(use, frame, dims) for use in others]
        numbers = [1] * len(translation.sizes)
        editor.rehearse(lambda *x: runner_for(program.text).launch_on_placeholders(x, numbers), *inputs)
        sizes = [use.node for use in translation.sizes]
        call = editor.call(torch.ops.xorlane.fused_rows.default, inputs, sizes, program.text)
        for i, use in enumerate(fusion.results):
            x = editor.call(operator.getitem, call, i)
            if padding := results[i].padding:
                new |= {pad.node: pad.view_of(x, editor) for pad in pads[use.node]}
                x = editor.call(torch.ops.aten.slice.Tensor, x, -1, 0, -padding)
            new[use.node] = editor.like(x, use.node)
    editor.finish(new, [*fusion.members, *new, *([product.node] if product else [])])
    texts = [nodes.describe(each) for each in inputs]
    if product:
        texts[: program.factors] = [f"products({', '.join(texts[: program.factors])})"]
    return texts + [f"the size {nodes.size_of(each)}" for each in sizes]


def _take(fusion: Fusion, settings: Settings, *, has_convolutions: bool) -> Taken:
    translation = translate(fusion, rounds_each_step=getattr(config, "emulate_precision_casts", False))
    lead, source, axis = translation.tensors[0], translation.program.source, tuple(translation.program.axis)
    theirs = traffic.under_inductor(fusion, lead)
    ours = traffic.under_xorlane(fusion, translation, padded=buffers.pads_in(fusion, translation))
    product = product_in(fusion, lead, settings)
    # Each stage multiplies again.
    if product and (traffic.stages_of(translation) == 1 or settings.everything):
        with contextlib.suppress(Left):  # The Fusion may still be worth taking on the stored product.
            scores, inputs = product.saving // 2, _replace(fusion, translation, product)
            ours, theirs = (
                ours._replace(bytes=ours.bytes - scores),
                theirs._replace(bytes=theirs.bytes + scores),
            )
            return Taken(source, inputs, axis, ours, theirs._replace(kernels=theirs.kernels + 1))
    if not settings.everything:
        may_reorder_images = has_convolutions and config.layout_optimization
        traffic.check_layouts(fusion, translation, may_reorder_images=may_reorder_images)
        if theirs.cost - ours.cost < traffic.LEAST_SAVING:
            raise Left(f"Inductor would move {theirs}, and xorlane {ours}")
    return Taken(source, _replace(fusion, translation, None), axis, ours, theirs)


def fuse(graph: Graph, settings: Settings) -> Report:
    report, order, left = Report(), Order(graph), set[Node]()
    slice_before_widening(graph, order, settings)
    has_convolutions = any(nodes.name_of(node).startswith("convolution") for node in graph.nodes)
    seeds = {node: reduction for node in graph.nodes if (reduction := nodes.reduction_of(node))}
    # Reductions along the last dim go first, since their Pieces can take in sums down the other dims.
    for seed in sorted(seeds, key=lambda node: value_of(seeds[node].source).ndim - 1 not in seeds[node].dims):
        if seed not in order.position or seed in left:
            continue
        reductions = [seed]
        try:
            settings.check_device(seed)
            fusion = fusion_for(seed, order)
            reductions += [node for node in fusion.piece.reductions if node is not seed]
            report.taken.append(_take(fusion, settings, has_convolutions=has_convolutions))
        except Left as reason:
            report.leave(reductions, str(reason))
            left.update(reductions)
            order.barred.update(reductions)
    for node, take in [(node, take) for node in graph.nodes for fits, take in _WHOLE_CALLS if fits(node)]:
        try:
            report.taken.append(take(node, order, settings))
        except Left as reason:
            report.leave([node], str(reason))
    fold_into_kernels(graph)
    buffers.overwrite_donated(graph)
    # The first run would compile one kernel after another. It also reports whatever fails here.
    with contextlib.suppress(xorlane.Error):
        xorlane.warm_up(order.first_calls)
    return report
