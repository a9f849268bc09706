"""What a runtime does at load: open a model, plan it, and find the memory behind every argument and result.

python examples/loader.py examples/tiny_transformer.pt2
"""

import sys

import tensorplan as tp


def describe(argument: object, plan: tp.Plan, weight_bytes: dict[str, int]) -> str:
    match argument:
        case tp.Value(name=name) if name in plan.values:
            placed = plan.values[name]
            if name in weight_bytes:
                place = f"weight of {weight_bytes[name]} bytes"
            else:
                place = str(placed.place) if placed.offset is None else f"arena + {placed.offset}"
            return f"{name}: {placed.dtype}{list(placed.shape)} at {place}"
        case tp.Value(name=name) | tp.Named(name=name):  # A size or other scalar has no memory.
            return name
        case list():
            return f"[{', '.join(describe(item, plan, weight_bytes) for item in argument)}]"
        case None | bool():
            return str(argument).lower()
        case float():
            return f"{argument:.6f}"
        case int() | str():
            return str(argument)
    return "..."


def load(path: str) -> None:
    model = tp.load(path)
    # With no sizes given, they are those of the example that the model was exported with.
    plan = model.plan()
    tp.verify(model, plan)

    # The signature says which weight each input of the graph stands for. A weight is a numpy view of the file.
    weight_bytes = {
        spec.name: model.weights[spec.target].nbytes
        for spec in model.signature.inputs
        if spec.target in model.weights and model.weights.info(spec.target).has_data
    }
    for step, position in enumerate(plan.order):
        node = model.graph.nodes[position]
        print(f"step {step}: {node.op}")
        for argument in node.arguments:
            print(f"  {argument.name} = {describe(argument.value, plan, weight_bytes)}")
        for output in filter(None, node.outputs):
            print(f"  -> {describe(output, plan, weight_bytes)}")
    print(f"arena: {plan.arena_bytes} bytes")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        print("usage: loader.py MODEL", file=sys.stderr)
        sys.exit(2)
    try:
        load(sys.argv[1])
    except tp.Error as error:
        sys.exit(f"error: {error}")
