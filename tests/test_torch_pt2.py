"""The reader against PyTorch itself, on exports that are made as the tests run."""

import dataclasses

import pytest
from torch_exports import archive, as_module

import tensorplan as tp

torch = pytest.importorskip("torch")
AUTO = torch.export.Dim.AUTO


def loaded(program):
    model = tp.load(archive(program))
    assert list(model.warnings) == []
    return model


@dataclasses.dataclass
class Batch:
    absent: torch.Tensor | None
    rows: torch.Tensor


torch.export.register_dataclass(Batch, serialized_type_name="tests.Batch")


@pytest.mark.parametrize("strict", [False, True])
def test_the_sizes_that_are_refused_are_those_that_pytorch_refuses(strict):
    module = as_module(lambda x: x.rows.sin() if x.rows.shape[0] % 3 == 0 else x.rows.cos())
    program = torch.export.export(module, (Batch(None, torch.ones(6)),), dynamic_shapes=([{0: AUTO}],), strict=strict)
    model, run = loaded(program), program.module()
    for rows in range(2, 11):
        try:
            run(Batch(None, torch.ones(rows)))
        except (AssertionError, RuntimeError):
            with pytest.raises(tp.BindingError):
                model.plan({"x_rows": (rows,)})
        else:
            assert model.plan({"x_rows": (rows,)}).arena_bytes >= 4 * rows


def test_an_input_may_have_strides_of_its_own():
    program = torch.export.export(
        as_module(lambda x: x.sin()), (torch.empty_strided((8, 5), (20, 1)),), dynamic_shapes=({0: AUTO, 1: AUTO},)
    )
    assert loaded(program).plan({"x": (3, 4)}).arena_bytes >= 48


def test_floats_are_values_of_the_graph():
    module = as_module(lambda x: (x * x.sum().item(), x.shape[0] / 2))
    signature = loaded(torch.export.export(module, (torch.ones(6),), dynamic_shapes=({0: AUTO},))).signature
    assert [output.kind for output in signature.outputs] == ["tensor", "float"]


def test_the_tensors_in_a_subclass_are_weights():
    from torch.testing._internal.two_tensor import TwoTensor

    module = torch.nn.Linear(2, 2, bias=False)
    module.weight = torch.nn.Parameter(TwoTensor(torch.ones(2, 2), torch.zeros(2, 2)))
    weights = loaded(torch.export.export(module, (torch.ones(2),))).weights
    assert (weights["weight.a"].sum(), weights["weight.b"].sum(), weights.info("weight").has_data) == (4, 0, False)
