"""Generated graphs, edited and saved, compute in the stock runtimes what their steps say."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_graphs import session

import tensorplan as tp
from tensorplan.testing import graphs

torch = pytest.importorskip("torch")


def inputs_of(graph, size):
    numbers = np.random.default_rng(size)
    return {name: numbers.random(shape, dtype=np.float32) for name, shape in graph.shapes_at(size).items()}


def eagerly(graph, size):
    """Every value after a run in PyTorch, step by step."""
    given = inputs_of(graph, size) | {name: graph.weight(name) for name in graph.weights}
    values = {name: torch.from_numpy(array) for name, array in given.items()}

    def operand(arg):
        return [operand(it) for it in arg] if isinstance(arg, list) else values[arg] if isinstance(arg, str) else arg

    for name, op, args in graph.steps:
        _, packet, overload = op.split(".")
        values[name] = getattr(getattr(torch.ops.aten, packet), overload)(*map(operand, args))
    return values


def edit(model, graph, data):
    """A model after some edits, the steps that it returns, and the sizes that it takes."""
    steps, outputs, sizes = [step.name for step in graph.steps], graph.outputs, {1, graph.size, 7}
    if data.draw(st.booleans(), label="prune") and not graph.mutations:
        outputs = data.draw(st.lists(st.sampled_from(steps), min_size=1, max_size=2, unique=True))
        model = model.prune(outputs)
    if data.draw(st.booleans(), label="fix"):
        model, sizes = model.fix_sizes(graph.shapes).fold_shapes(), {graph.size}
    if data.draw(st.booleans(), label="rename"):
        model = model.rename(outputs[-1], "the result")
    return model, outputs, sizes


def save(model, graph, data, path):
    plan = model.plan(graph.shapes, order=data.draw(st.sampled_from(["file", "depth_first", "memory"])))
    try:
        model.save(path, plan)
    except tp.PlanError as error:
        if "other sizes" not in str(error):
            raise
        model.save(path)
    else:
        assert tp.load(path).plan(graph.shapes, order="file").peak_bytes == plan.peak_bytes


@settings(max_examples=40)
@given(graphs(10, random=False, dynamic=True), st.data())
def test_pytorch_runs_a_saved_graph(graph, data):
    with tempfile.TemporaryDirectory() as folder:
        model = graph.model
        if data.draw(st.booleans(), label="reopen"):
            model.save(Path(folder, "built.pt2"))
            model = tp.load(Path(folder, "built.pt2"))
        model, outputs, sizes = edit(model, graph, data)
        save(model, graph, data, path := Path(folder, "saved.pt2"))
        for size in sizes:
            module, wanted = torch.export.load(path).module(), eagerly(graph, size)
            passed = {name: torch.from_numpy(array) for name, array in inputs_of(graph, size).items()}
            results = torch.utils._pytree.tree_leaves(module(*passed.values()))
            # The copy of a declared mutation shows in every output that is a view of the old value.
            if not graph.mutations:
                torch.testing.assert_close(results, [wanted[name] for name in outputs])
            elif len(graph.mutations) == 1:
                ((state, new),) = graph.mutations.items()
                torch.testing.assert_close(passed[state] if state in passed else getattr(module, state), wanted[new])


@settings(max_examples=60)
@given(graphs(12, writes=False, random=False, dynamic=True), st.data())
def test_onnx_runtime_runs_a_saved_graph(graph, data):
    with tempfile.TemporaryDirectory() as folder:
        model, outputs, sizes = edit(tp.from_onnx(graph.to_onnx()), graph, data)
        save(model, graph, data, path := Path(folder, "saved.onnx"))
        onnx.checker.check_model(path, full_check=True)
        opened = session(path)
    for size in sizes:
        wanted = eagerly(graph, size)
        for result, name in zip(opened.run(None, inputs_of(graph, size)), outputs, strict=True):
            np.testing.assert_allclose(result, wanted[name], rtol=1e-3, atol=1e-3)
