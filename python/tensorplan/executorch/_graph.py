"""One lowered fx graph as a bare graph, and the way back from an order of its nodes.

Lifetimes come from the graph and not from the stock pass, which loses sight of a tensor that was changed in place.
Every tensor is a buffer; one that is not to be planned has no bytes, and only ties its readers to its writer.
"""

import operator
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import torch
from executorch.exir import memory
from executorch.exir.delegate import executorch_call_delegate
from executorch.exir.tensor import TensorSpec
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves, tree_map

from tensorplan._errors import UnsupportedError
from tensorplan._schedule import BareBuffer, BareGraph, BareNode
from tensorplan.executorch import _kernels

# These only name a tensor, so they have no step of their own.
_NAMING = (memory.alloc, memory.view, operator.getitem)
# A loop copies its results out of its body. A branch's results stay where the branch left them.
_LOOPS = (torch.ops.higher_order.map_impl, torch.ops.higher_order.scan)
_CONTROL_FLOW = (*_LOOPS, torch.ops.higher_order.cond)


class Bodies(NamedTuple):
    """What the subgraphs of one node need of their parent."""

    sizes: Sequence[int]
    """By bank."""
    return_operands: bool


def subgraphs(node: Node) -> list[GraphModule]:
    if node.target not in _CONTROL_FLOW:
        return []
    names = [str(operand.target) for operand in node.all_input_nodes if operand.op == "get_attr"]
    attributes = [getattr(node.graph.owning_module, name) for name in names]
    return [attribute for attribute in attributes if isinstance(attribute, GraphModule)]


def _specs(node: Node) -> list[TensorSpec]:
    held = node.meta.get("spec")
    return [held] if type(held) is TensorSpec else [it for it in tree_leaves(held) if isinstance(it, TensorSpec)]


class Lowered:
    """The bare graph of one module. `planned` holds the tensors that need an offset, and `state` names placeholders."""

    def __init__(
        self,
        module: GraphModule,
        planned: Collection[TensorSpec],
        state: Collection[str],
        bodies: Mapping[Node, Bodies],
        alignment: int,
        in_place: bool,
    ) -> None:
        self.module = module
        self._planned = planned
        self._alignment = alignment
        self._in_place = in_place
        self._buffers: list[BareBuffer] = []
        self._inputs: list[int] = []
        self._persistent: list[int] = []
        self._nodes: list[BareNode] = []
        self.steps: list[Node] = []
        self.specs: dict[int, TensorSpec] = {}
        """The planned tensor of each buffer that has one."""
        self.regions: dict[Node, dict[int, int]] = {}
        """For a node with subgraphs, by bank, the buffer that holds their tensors."""
        # The buffers that a tensor, or the value of a node, keeps alive; and the steps that a node's value waits for.
        self._of_spec: dict[TensorSpec, list[int]] = {}
        self._of_node: dict[Node, list[int]] = {}
        self._waits_for: dict[Node, list[int]] = {}
        self._filled: set[int] = set()
        # By step: the buffers that it changes after they were first written.
        self._changes: list[list[int]] = []

        for node in module.graph.nodes:
            if node.op == "placeholder":
                self._add_placeholder(node, node.target in state)
            elif node.op == "call_function" and node.target not in _NAMING:
                self._add_step(node, bodies.get(node))
            else:
                self._add_name(node)
        self._keep_effects_in_order()
        outputs = self._operands(module.graph.output_node())
        self.graph = BareGraph(self._buffers, self._nodes, self._inputs, outputs, self._persistent)
        self.returns_operands = not {*outputs}.isdisjoint(self._inputs)

    def _add_buffer(self, size: int = 0, bank: int = 0) -> int:
        self._buffers.append(BareBuffer(size, self._alignment, bank))
        return len(self._buffers) - 1

    def _tensors(self, node: Node) -> list[int]:
        """The buffers of a node's own value, with a new one for each tensor that is seen for the first time."""
        specs = _specs(node)
        for spec in specs:
            if spec in self._of_spec:
                continue
            if spec in self._planned:
                self._of_spec[spec] = [self._add_buffer(spec.allocated_memory, spec.mem_id)]
                self.specs[len(self._buffers) - 1] = spec
            else:
                self._of_spec[spec] = [self._add_buffer()]
        return [buffer for spec in specs for buffer in self._of_spec[spec]]

    def _operands(self, node: Node) -> list[int]:
        return [*dict.fromkeys(buffer for operand in node.all_input_nodes for buffer in self._of_node[operand])]

    def _earlier_steps(self, node: Node) -> list[int]:
        return [*dict.fromkeys(step for operand in node.all_input_nodes for step in self._waits_for[operand])]

    def _add_placeholder(self, node: Node, is_state: bool) -> None:
        buffers = self._of_node[node] = self._tensors(node)
        self._waits_for[node] = []
        self._filled.update(buffers)
        self._inputs += buffers
        # Weights that are trained on the device are planned too.
        if is_state or any(spec.const and spec in self._planned for spec in _specs(node)):
            self._persistent += [buffer for buffer in buffers if buffer in self.specs]

    def _add_name(self, node: Node) -> None:
        self._waits_for[node] = self._earlier_steps(node)
        if node.target is memory.view:
            held = self._of_node[cast(Node, node.args[0])]
            if len(held) > 1 and node.meta["spec"].is_static_shape_tensor:
                # A branch's result is not at its planned offset. A view with no offset finds its base when it runs.
                node.meta["spec"] = TensorSpec(node.meta["spec"].dtype, torch.Size(node.meta["spec"].shape))
            self._of_node[node] = self._of_spec[node.meta["spec"]] = held
        elif node.target is memory.alloc:
            self._of_node[node] = self._tensors(node)
        elif node.target is operator.getitem:
            # The stock pass makes an in-place kernel's results its operands, but forgets those that are picked out.
            node.meta["spec"] = cast(Node, node.args[0]).meta["spec"][node.args[1]]
            self._of_node[node] = self._tensors(node)
        else:
            self._of_node[node] = []
            if node.op == "output":
                node.meta["spec"] = tree_map(lambda it: it.meta.get("spec") if type(it) is Node else None, node.args[0])

    def _add_step(self, node: Node, bodies: Bodies | None) -> None:
        if _kernels.schema(node) is None and node.target not in (*_CONTROL_FLOW, executorch_call_delegate):
            raise UnsupportedError(
                f"{node.name} calls {node.target}, and PlanningPass does not know what memory that uses"
            )
        operands = self._operands(node)
        touched = [*dict.fromkeys(operands + self._tensors(node))]
        reads = [buffer for buffer in touched if buffer in self._filled]
        writes = [buffer for buffer in touched if buffer not in self._filled]
        written = [buffer for operand in _kernels.written_operands(node) for buffer in self._of_node[operand]]
        self._changes.append([buffer for buffer in written if buffer in self._filled])
        scratch: list[int] = []
        if bodies is not None:
            region = {bank: self._add_buffer(size, bank) for bank, size in enumerate(bodies.sizes) if size}
            self.regions[node] = region
            if node.target in _LOOPS:
                scratch += region.values()
            else:
                writes += region.values()
                for spec in _specs(node):
                    self._of_spec[spec] = [*self._of_spec[spec], *region.values(), *operands * bodies.return_operands]
        self._filled.update(writes)
        self._of_node[node] = self._tensors(node)
        self._waits_for[node] = [len(self.steps)]
        self.steps.append(node)
        overwrites = [*self._overwrites(node, reads, writes)]
        self._nodes.append(BareNode(reads, writes, self._earlier_steps(node), scratch, overwrites))

    def _overwrites(self, node: Node, reads: list[int], writes: list[int]) -> Iterator[tuple[int, int]]:
        result = self._of_node[node][0] if self._of_node[node] else None
        if result not in writes or result not in self.specs:
            return
        # ExecuTorch's own `reinplace` pass may have vouched for a kernel.
        allowed = [*self._of_spec.get(self.specs[result].inplace_base, [])[:1]]
        if self._in_place:
            operands = [(self._of_node[operand], alike) for operand, alike in _kernels.overwritable_operands(node)]
            unlike = {buffer for held, alike in operands if not alike or len(held) > 1 for buffer in held}
            allowed += [buffer for held, _ in operands for buffer in held if buffer not in unlike]
        yield from ((result, buffer) for buffer in allowed if buffer in self.specs and buffer in reads)

    def _keep_effects_in_order(self) -> None:
        """Users of a persistent buffer keep their order around each write, so an empty one stands for each hazard."""
        guards = {buffer: self._add_buffer() for buffer in dict.fromkeys(b for it in self._changes for b in it)}
        hidden_state = self._add_buffer()
        checks = self._add_buffer()
        self._persistent += [*guards.values(), hidden_state, checks]
        for step, (node, bare, changes) in enumerate(zip(self.steps, self._nodes, self._changes, strict=True)):
            reads = [*bare.reads, *(guards[buffer] for buffer in bare.reads if buffer in guards), checks]
            writes = [*bare.writes, *(guards[buffer] for buffer in changes)]
            if _kernels.has_hidden_effects(node):
                writes.append(hidden_state)
            # A kernel that gives nothing and changes nothing is an assertion, which may protect any later node.
            if not (bare.writes or changes or node.users):
                writes.append(checks)
            self._nodes[step] = bare._replace(reads=reads, writes=writes)

    def reorder(self, order: Iterable[int]) -> None:
        """Moves the steps into this order, each with the names that it needs before it and its picked results after."""
        graph = self.module.graph
        placed = dict.fromkeys(node for node in graph.nodes if node.op == "placeholder")

        def place(node: Node) -> None:
            for operand in node.all_input_nodes:
                if operand not in placed:
                    place(operand)
            placed[node] = None
            placed.update((user, None) for user in node.users if user.target is operator.getitem)

        for node in [*(self.steps[step] for step in order), *graph.nodes]:
            if node not in placed:
                place(node)
        output = graph.output_node()
        for node in placed:
            if node is not output:
                output.prepend(node)
        graph.lint()
        self.module.recompile()

    def lifetimes(self) -> dict[int, list[int]]:
        """For each buffer, the first and the last node that needs it, as ExecuTorch numbers them."""
        spans = {buffer: [0, 0] for buffer in self._inputs}
        for position, node in enumerate(self.module.graph.nodes):
            for buffer in self._of_node[node] + self._operands(node):
                spans.setdefault(buffer, [position, position])[1] = position
        return spans | {buffer: [0, len(self.module.graph.nodes) - 1] for buffer in self._persistent}
