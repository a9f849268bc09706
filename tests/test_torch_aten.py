"""ATen's rules and effects against real runs. Every operator that a snippet calls is checked, both as it is called and
as PyTorch decomposes it, on inputs of several sizes and layouts."""

import math
from collections import Counter

import pytest

import tensorplan as tp

torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils._pytree import tree_leaves, tree_map  # noqa: E402

aten, F, nn = torch.ops.aten, torch.nn.functional, torch.nn


def name_of(thing):
    return str(thing).removeprefix("torch.")


def describe(argument):
    if isinstance(argument, torch.Tensor):
        return tp.Fact(name_of(argument.dtype), tuple(argument.shape), strides=argument.stride())
    return argument


def steps(shape, strides):
    """The strides that address something."""
    return [] if 0 in shape else [stride for size, stride in zip(shape, strides, strict=True) if size != 1]


def storage(tensor):
    return tensor.untyped_storage()._cdata


def bits(tensor):
    return (
        tensor.resolve_conj().resolve_neg().reshape(-1).clone(memory_format=torch.contiguous_format).view(torch.uint8)
    )


def fact_errors(fact, real):
    if fact.dtype is not None and fact.dtype != name_of(real.dtype):
        yield f"dtype {fact.dtype}, not {real.dtype}"
    if fact.shape is None:
        return
    dims = zip(fact.shape, real.shape, strict=False)
    if len(fact.shape) != real.ndim or any(isinstance(ours, int) and ours != size for ours, size in dims):
        yield f"shape {fact.shape}, not {tuple(real.shape)}"
    elif all(isinstance(stride, int) for stride in fact.strides or [None]):
        ours, theirs = steps(real.shape, fact.strides), steps(real.shape, real.stride())
        if ours != theirs:
            yield f"strides {fact.strides}, not {real.stride()}"


def alias_errors(alias, fact, real, storages, offsets):
    kind, bases = alias
    shared = {position for position, base in enumerate(storages) if base == storage(real)}
    if (kind == "view" and bases[0] not in shared) or (shared and not shared & set(bases)):
        yield f"{kind} of {bases}, but it shares the memory of {shared or 'nothing'}"
    elif kind == "view" and real.numel() and offsets[bases[0]] == 0:
        told = fact.storage_offset
        if isinstance(told, int) and told != real.storage_offset():
            yield f"offset {told}, not {real.storage_offset()}"


class Comparison(TorchDispatchMode):
    """Runs each operator, and notes where tensorplan says otherwise."""

    def __init__(self):
        super().__init__()
        self.errors, self.calls, self.unsolved = [], Counter(), Counter()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        given, named = tree_map(describe, (args, {key: value for key, value in kwargs.items() if key != "generator"}))
        storages, offsets = [storage(t) for t in inputs], [t.storage_offset() for t in inputs]
        before, seed = [bits(tensor) for tensor in inputs], torch.get_rng_state()
        result = op(*args, **kwargs)
        outputs = [] if result is None else tree_leaves(result)
        try:
            facts = tp.infer_op(str(op), *given, outputs=len(outputs), **named)
            effects = tp.op_effects(str(op), *given, outputs=len(outputs), **named)
        except tp.Error as error:
            self.errors.append((str(op), f"refused: {error}", given, named))
            return result
        errors = [] if effects["random"] or torch.equal(seed, torch.get_rng_state()) else ["draws random numbers"]
        written = {storages[position] for position in effects["writes"]}
        for position, (tensor, old) in enumerate(zip(inputs, before, strict=True)):
            if storages[position] not in written and not torch.equal(old, bits(tensor)):
                errors.append(f"writes input {position}")
        for fact, alias, real in zip(facts, effects["aliases"], outputs, strict=True):
            if isinstance(real, torch.Tensor):
                errors += [*fact_errors(fact, real), *alias_errors(alias, fact, real, storages, offsets)]
                self.unsolved[str(op)] += fact.shape is None or fact.dtype is None
        self.calls[str(op)] += 1
        self.errors += [(str(op), error, given, named) for error in errors]
        return result


def layouts(shape):
    """Tensors of that shape: contiguous, with axes reversed or rotated, channels-last, with gaps, and expanded."""
    rank = len(shape)
    for order in {(*range(rank),), (*reversed(range(rank)),), (0, *range(2, rank), 1), (*range(1, rank), 0)}:
        yield torch.empty_permuted(shape, order).uniform_()
    yield torch.rand(*shape[:-1], 2 * shape[-1])[..., ::2]
    yield torch.rand(shape[0], 1, *shape[2:]).expand(shape)


def ones(*shape):
    return torch.ones(shape)


def picks(*shape):
    return torch.zeros(shape, dtype=torch.int64)


# Each takes a tensor of shape (n, 4, h, w).
SNIPPETS = {
    "views": [
        lambda x: (x.permute(2, 0, 3, 1), x.mT, x.movedim(1, -1), x.detach(), x[None, ..., None], x.squeeze()),
        lambda x: (x[:, 1], x[:, -3:9:2], x[5:], x[..., :-1], x.narrow(1, -2, 2), x.squeeze((0, 2))),
        lambda x: (x.unbind(1), x.split(3, 1), x.split([1, 3], 1), x.chunk(3, 1), x.tensor_split(3, 1), x.chunk(2)),
        lambda x: (x.diagonal(1, 1, 3), x.diagonal(-7), x.unfold(1, 2, 2), x.expand(2, -1, -1, -1, -1)),
        lambda x: (torch.broadcast_tensors(x, ones(4, 1, 1)), torch.atleast_3d(x[:, 0, 0, 0]), x.view(torch.int32)),
        lambda x: (torch.meshgrid(x[0, :, 0, 0], ones(3), indexing="xy"), aten._unsafe_view(x.contiguous(), [-1])),
    ],
    "views_or_copies": [
        lambda x: (x.flatten(), x.flatten(2), x.flatten(0, 1), x.unflatten(1, (2, -1)), x.reshape(-1, 2), x.ravel()),
        lambda x: (aten.contiguous(x), aten.contiguous(x, memory_format=torch.channels_last), x.clone()),
        lambda x: (x.to(torch.float32), x.to(torch.float16), x.to(x, copy=True), x.type_as(x), x.sum_to_size(x.shape)),
        lambda x: (
            x.to(torch.float32, memory_format=torch.channels_last),
            x.conj_physical(),
            torch.einsum("a...->...a", x),
        ),
        lambda x: (F.dropout(x, 0.5, False), F.dropout(x, 0.0, True), F.dropout(x, 0.5, True), F.dropout2d(x, 0.5)),
    ],
    "elementwise": [
        lambda x: (x + 1, 2 - x, x * ones(4, 1, 1), ones(*x.shape) / x, x.sin(), x > 0, x**2, 2**x, F.gelu(x)),
        lambda x: (x.int() + 1.5, x.int() / 2, x.half() * torch.tensor(2.0), x.bool() + 1, x.byte() + x.char()),
        lambda x: (x.half() + x.bfloat16(), x.long().sqrt(), x.int() * torch.tensor(2.0).double(), (x * 1j).abs()),
        lambda x: (torch.where(x > 0, x, 0), x.masked_fill(x > 0, 1), x.clamp(min=0), F.hardtanh(x), x.lerp(x, 0.5)),
        lambda x: (F.prelu(x, ones(4)), x.int().div(2, rounding_mode="floor"), torch.max(x, x), x.isfinite()),
    ],
    "writes": [
        lambda x: (x.clone().add_(1), x.clone().copy_(x), x.clone().unsqueeze_(0), x.clone().normal_()),
        lambda x: (torch.add(x, 1, out=torch.empty_like(x)), torch.sum(x, 1, out=torch.empty(0))),
        lambda x: (F.batch_norm(x, ones(4), ones(4), training=True), F.instance_norm(x, ones(4), ones(4))),
        lambda x: (F.embedding(picks(2), ones(3, 4), max_norm=0.5), F.rrelu(x - 1, training=True)),
    ],
    "arranging": [
        lambda x: (
            torch.cat([x, x], 1),
            torch.cat([x, ones(0), x.double()]),
            torch.stack([x, x], 2),
            x.repeat(2, 1, 1, 1, 2),
        ),
        lambda x: (
            x.flip(1),
            x.roll(1, 2),
            x.tril(),
            x.repeat_interleave(2, 1),
            x.diff(dim=1, prepend=x),
            x.diag_embed(),
        ),
        lambda x: (F.pad(x, (1, 2)), F.pad(x, (0, -1)), F.pad(x, (1, 1, 0, 0), "replicate"), F.pixel_shuffle(x, 2)),
        lambda x: (
            x.new_zeros(2, 3),
            torch.ones_like(x),
            torch.full((2,), 1),
            torch.arange(1, 2, 0.3),
            torch.eye(2, 3),
        ),
    ],
    "indexing": [
        lambda x: (x[:, picks(2, 3)], x[:, picks(3), :, picks(3)], x[picks(2, 1), picks(3)], x[x > 0.5]),
        lambda x: (x.index_select(1, picks(3)), x.gather(1, x.long()), x.scatter(1, x.long(), x), x.nonzero()),
        lambda x: (x.index_put((x > 0.5,), ones()), x.slice_scatter(x[:, :2], 1, 2), x.select_scatter(x[:, 0], 1, 0)),
        lambda x: (
            F.one_hot(x.long(), 3),
            x.unique(return_counts=True),
            x.masked_select(x > 0),
            F.embedding(x.long(), ones(2, 3)),
        ),
    ],
    "reductions": [
        lambda x: (
            x.sum(),
            x.int().sum(1),
            x.mean((1, 2), True),
            x.max(1),
            x.argmax(1),
            x.any(1),
            x.var(1),
            x.norm(dim=1),
        ),
        lambda x: (x.softmax(1), x.bool().cumsum(1), x.sort(1), x.topk(2, 1), F.glu(x, 1), x.logsumexp(1)),
        lambda x: (
            F.layer_norm(x, x.shape[2:]),
            F.group_norm(x, 2),
            F.batch_norm(x, ones(4), ones(4)),
            F.rms_norm(x, x.shape[3:]),
        ),
        lambda x: (
            F.mse_loss(x, x),
            F.l1_loss(x, x, reduction="none"),
            F.cross_entropy(x, x[:, 0].long(), reduction="none"),
        ),
    ],
    "products": [
        lambda x: (x @ x.mT, x @ ones(x.shape[3]), ones(2, x.shape[2]) @ x, F.linear(x, ones(3, x.shape[3]), ones(3))),
        lambda x: (
            torch.einsum("nchw,ncvw->hnv", x, x),
            torch.cdist(x, x),
            torch.fft.rfft2(x),
            torch.outer(ones(2), ones(3)),
        ),
        lambda x: (F.scaled_dot_product_attention(x, x, x), F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)),
        lambda x: F.scaled_dot_product_attention(x, x[:, :2], x[:, :2], enable_gqa=True),
        lambda x: (
            nn.LSTM(x.shape[3], 3, batch_first=True)(x[:, 0]),
            nn.GRU(x.shape[3], 3, 2, bidirectional=True)(x[:, 0]),
        ),
    ],
    "windows": [
        lambda x: (F.conv2d(x, ones(6, 2, 3, 3), None, 2, 1, groups=2), F.conv2d(x, ones(2, 4, 3, 3), padding="same")),
        lambda x: (F.conv_transpose2d(x, ones(4, 3, 3, 3), None, 2, 1, 1), F.conv1d(x[..., 0], ones(2, 4, 1))),
        lambda x: (
            F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x, 2, padding=1),
            F.adaptive_avg_pool2d(x, (2, 3)),
        ),
        lambda x: (
            F.interpolate(x, scale_factor=1.7),
            F.interpolate(x, (3, 2), mode="bilinear"),
            F.unfold(x, 2, padding=1),
        ),
        lambda x: (F.grid_sample(x, ones(len(x), 3, 2, 2), align_corners=True), F.adaptive_max_pool2d(x, 2)),
    ],
}


@pytest.fixture(autouse=True)
def one_thread():
    """On tensors this small, threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("decomposed", [False, True])
@pytest.mark.parametrize("family", SNIPPETS)
def test_rules_agree_with_real_runs(family, decomposed):
    comparison = Comparison()
    # Inference mode lets composite operators through whole, as a default export does.
    with torch.inference_mode(not decomposed):
        for shape in [(2, 4, 3, 5), (1, 4, 1, 3), (2, 4, 1, 1), (0, 4, 3, 2)]:
            for x in layouts(shape):
                for snippet in SNIPPETS[family]:
                    try:
                        with comparison:
                            snippet(x)
                    except (IndexError, RuntimeError, ValueError):
                        if math.prod(shape[2:]) > 1 and shape[0] > 0:
                            raise
    assert comparison.errors[:5] == []
    assert comparison.calls.total() > 100
    assert decomposed or +comparison.unsolved == {}
