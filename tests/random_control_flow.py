"""Seeded ONNX graphs of loops, branches and sequences, over float tensors of shape [rows, 16]."""

import copy
import itertools
import random

CONSTANTS = (
    "<int64[1] rows = {0}, int64[1] flat = {-1}, int64[2] wide = {-1, 16}, int64 first = {0}, bool yes = {1},"
    " float zero = {0}>"
)
ROW_BYTES = 64
TYPES = {"tensor": "float[]", "number": "int64", "sequence": "seq(float[])"}


class Block:
    """The nodes of a graph or subgraph so far, and the values that they can read."""

    def __init__(self, seed):
        self.rng, self.names = random.Random(seed), itertools.count()
        self.pool = {"tensor": ["x", "w"], "number": [], "sequence": []}
        self.nodes, self.depth = [], 0
        # For a top-level loop: a tensor of its body, and the result that stacks that tensor's rows in each trip.
        self.probes = {}

    def inner(self, **inputs):
        block = copy.copy(self)
        block.pool = {kind: names + inputs.get(kind, []) for kind, names in self.pool.items()}
        block.nodes, block.depth = [], self.depth + 1
        return block

    def name(self):
        return f"v{next(self.names)}"

    def emit(self, call, kind=None):
        name = self.name()
        self.nodes.append(f"{name} = {call}")
        self.pool.get(kind, []).append(name)
        return name

    def constant(self, least, most):
        return self.emit(f"Constant<value_int={self.rng.randint(least, most)}>()")

    def pick(self, kind):
        """A recent value, as a rule, or a new one."""
        names = self.pool[kind]
        if not names or self.rng.random() < 0.2:
            return getattr(self, kind)()
        return self.rng.choice(names[-3:] if self.rng.random() < 0.7 else names)

    def length(self, tensor):
        return self.emit(f"Gather({self.emit(f'Shape({tensor})')}, first)")

    def number(self):
        way = self.rng.choice(["length", "Add", "Sub", "Mul", "Div", "Mod", "Min", "count"])
        if way == "count" and self.pool["sequence"]:
            return self.emit(f"SequenceLength({self.pick('sequence')})", "number")
        if way in ("length", "count") or not self.pool["number"]:
            return self.emit(f"Identity({self.length(self.pick('tensor'))})", "number")
        other = self.pick("number") if way in ("Add", "Sub", "Min") and self.rng.random() < 0.5 else self.constant(1, 3)
        return self.emit(f"{way}({self.pick('number')}, {other})", "number")

    def condition(self):
        if self.rng.random() < 0.3:
            total = self.emit(f"ReduceSum<keepdims=0>({self.pick('tensor')})")
            return self.emit(f"Less({total}, zero)")
        other = self.pick("number") if self.rng.random() < 0.5 else self.constant(0, 9)
        return self.emit(f"{self.rng.choice(['Less', 'Less', 'Greater', 'Equal'])}({self.pick('number')}, {other})")

    def tensor(self):
        way = self.rng.choice(["concat", "slice", "slice", "piece", "filter", "squeeze", "member", "join", "branch"])
        source = self.pick("tensor")
        if way in ("slice", "piece"):
            start, end = self.pick("number"), self.pick("number")
            if way == "piece":
                each = self.constant(1, 4)
                start = self.emit(f"Mul({start}, {each})")
                end = self.emit(f"Add({start}, {each})")
            start, end = (self.emit(f"Reshape({index}, flat)") for index in (start, end))
            return self.emit(f"Slice({source}, {start}, {end}, rows)", "tensor")
        if way in ("filter", "squeeze"):
            keep = self.emit(f"Less({self.emit(f'Gather<axis=1>({source}, first)')}, zero)")
            if way == "filter":
                return self.emit(f"Compress<axis=0>({source}, {keep})", "tensor")
            found = self.emit(f"Squeeze({self.emit(f'NonZero({keep})')})")
            return self.emit(f"Reshape({self.emit(f'Gather({source}, {found})')}, wide)", "tensor")
        if way in ("member", "join") and self.pool["sequence"]:
            some = self.emit(f"SequenceInsert({self.pick('sequence')}, {source})")
            if way == "join":
                return self.emit(f"ConcatFromSequence<axis=0>({some})", "tensor")
            place = self.emit(f"Mod({self.pick('number')}, {self.emit(f'SequenceLength({some})')})")
            return self.emit(f"SequenceAt({some}, {self.rng.choice([place, self.constant(-1, 0)])})", "tensor")
        if way == "branch" and self.depth < 3:
            return self.branch("tensor", lambda block: block.tensor())
        return self.emit(f"Concat<axis=0>({source}, {self.pick('tensor')})", "tensor")

    def sequence(self):
        way = self.rng.choice(["empty", "construct", "split", "insert", "erase", "map", "branch"])
        if way == "split":
            return self.emit(f"SplitToSequence({self.pick('tensor')}, {self.constant(1, 4)})", "sequence")
        if way == "construct":
            return self.emit(f"SequenceConstruct({self.pick('tensor')}, {self.pick('tensor')})", "sequence")
        if way == "empty" or not self.pool["sequence"] or self.depth >= 3:
            return self.emit("SequenceEmpty()", "sequence")
        if way == "branch":
            return self.branch("sequence", lambda block: block.sequence())
        some = self.emit(f"SequenceInsert({self.pick('sequence')}, {self.pick('tensor')}, {self.constant(0, 0)})")
        if way == "erase":
            return self.emit(f"SequenceErase({some}, {self.constant(-1, 0)})", "sequence")
        if way == "map":
            member = self.name()
            body = self.inner(tensor=[member])
            graph = body.graph([f"float[] {member}"], [("tensor", body.tensor())])
            return self.emit(f"SequenceMap<body={graph}>({some})", "sequence")
        return self.emit(f"Identity({some})", "sequence")

    def graph(self, inputs, outputs):
        outputs = [f"{TYPES.get(kind, kind)} {self.emit(f'Identity({name})')}" for kind, name in outputs]
        return f"{self.name()} ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {' '.join(self.nodes)} }}"

    def branch(self, kind, make):
        then, otherwise = (block.graph([], [(kind, make(block))]) for block in (self.inner(), self.inner()))
        return self.emit(f"If<then_branch={then}, else_branch={otherwise}>({self.condition()})", kind)

    def next(self, kind, old):
        """What a trip makes of a carried value."""
        way = self.rng.random()
        if way < 0.25:
            return getattr(self, kind)()
        if kind == "number":
            return self.emit(f"{'Add' if way < 0.9 else 'Mul'}({old}, {self.constant(-1, 2)})", kind)
        if kind == "tensor":
            return self.emit(f"Concat<axis=0>({old}, {self.tensor()})", kind)
        if way < 0.4 and self.depth < 3:
            return self.branch(kind, lambda block: block.next(kind, old) if block.rng.random() < 0.6 else old)
        if way < 0.55 and self.depth < 2:
            return self.loop([(kind, old)])[0]
        return self.emit(f"SequenceInsert({old}, {self.tensor()})")

    def loop(self, carried):
        counter, going = self.name(), self.name()
        olds = [(kind, self.name()) for kind, _ in carried]
        seen = {kind: [old for other, old in olds if other == kind and self.rng.random() < 0.6] for kind in TYPES}
        body = self.inner(**seen | {"number": [*seen["number"], counter]})
        news = [(kind, body.next(kind, old)) for kind, old in olds]
        again = body.condition() if self.rng.random() < 0.4 else going
        if self.rng.random() < 0.2:
            again = body.emit(f"And({again}, {body.condition()})")
        probed = body.tensor()
        inputs = [f"int64 {counter}", f"bool {going}", *(f"{TYPES[kind]} {old}" for kind, old in olds)]
        graph = body.graph(inputs, [("bool", again), *news, ("number", body.length(probed))])
        limit = self.emit(f"Min({self.pick('number')}, {self.constant(3, 6)})")
        starts = self.condition() if self.rng.random() < 0.2 else "yes"
        *results, lengths = (self.name() for _ in range(len(carried) + 1))
        initial = ", ".join(name for _, name in carried)
        self.nodes.append(f"{', '.join(results)}, {lengths} = Loop<body={graph}>({limit}, {starts}, {initial})")
        for (kind, _), result in zip(carried, results, strict=True):
            self.pool[kind].append(result)
        if not self.depth:
            self.probes[probed] = lengths
        return results


def random_graph(seed):
    """The text of a graph that returns all its tensors and sequences, and its probes."""
    top = Block(seed)
    for _ in range(top.rng.randint(1, 2)):
        top.loop([(kind, top.pick(kind)) for kind in top.rng.choices([*TYPES, "sequence"], k=top.rng.randint(1, 3))])
        top.tensor()
        top.sequence()
    kinds = ("tensor", "sequence")
    outputs = [f"{TYPES[kind]} {name}" for kind in kinds for name in top.pool[kind] if name not in ("x", "w")]
    outputs += [f"int64[] {lengths}" for lengths in top.probes.values()]
    return (
        f"(float[n,16] x, float[m,16] w) => ({', '.join(outputs)}) {CONSTANTS} {{ {' '.join(top.nodes)} }}",
        top.probes,
    )
