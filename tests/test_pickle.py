import pickle

import numpy as np
import pytest
from archives import packed
from graph_text import fixture
from hostile_files import TENSOR
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorplan as tp


def checkpoint(other, protocol):
    """An archive of the pair of `other`, as Python pickles it, and a tensor."""
    pickled = pickle.dumps(other, protocol)[:-1] + TENSOR + b"\x86."
    return packed({"data.pkl": pickled, "data/0": np.float32(7).tobytes()})


def containers(inner):
    return st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text() | st.integers(), inner)


LEAVES = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.complex_numbers(), st.dates(), st.text()),
    *(st.binary().map(bytearray), st.binary(), st.sets(st.integers()), st.frozensets(st.text())),
)


@settings(max_examples=60)
@given(st.recursive(LEAVES, containers, max_leaves=10), st.integers(1, 5))
def test_whatever_python_pickles_is_stepped_over(other, protocol):
    assert dict(tp.load(checkpoint(other, protocol)).weights) == {"1": 7}


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_global_is_never_called(tmp_path, protocol):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "called"), "w")

    assert list(tp.load(checkpoint(Marker(), protocol)).weights) == ["1"]
    assert not list(tmp_path.iterdir())


def test_views_of_one_storage_share_memory():
    weights = fixture("checkpoint2.pt").weights
    assert np.shares_memory(weights["views.0"], weights["views.1"])


def test_a_whole_module_tells_parameters_from_buffers():
    root = fixture("whole_module.pt").module
    assert list(root.parameters()) == ["0.weight", "0.bias", "1.weight", "1.bias"]
    assert list(root.buffers()) == ["1.running_mean", "1.running_var", "1.num_batches_tracked"]
