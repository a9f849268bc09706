"""An assertion stays ahead of what it guards, in every order."""

import pytest
from torch_exports import exported

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("order", ["memory", "depth_first", "largest_first"])
def test_a_check_on_a_number_read_from_elements_stays_ahead_of_a_write(order):
    class Cache(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rows", torch.zeros(4, 64))

        def forward(self, places, x):
            new = x.cos()
            torch._check(places.max().item() < 4)
            self.rows.index_copy_(0, places, new)
            return self.rows.sum()

    model = exported(Cache(), torch.arange(2), torch.ones(2, 64))
    names = [model.graph.nodes[position].name for position in model.plan(order=order).order]
    checks = [step for step, name in enumerate(names) if "assert" in name]
    assert checks
    assert max(checks) < names.index("index_copy_")
