"""Models for tests: the fixtures, small ATen graphs written as text, and their verified plans."""

import ast

import numpy as np
from archives import path

import tensorplan as tp


def fixture(name):
    return tp.load(path(name))


def planned(model, shapes=None, **options):
    """A plan that the verifier accepts, both as it is and as JSON."""
    plan = model.plan(shapes, **options)
    tp.verify(model, plan)
    tp.verify(model, plan.to_json())
    return plan


def buffer_bytes(plan, name):
    return next(buffer.bytes for buffer in plan.buffers if name in buffer.values)


def start(dialect="aten", shape=("n", 8)):
    """A builder, and its input `x`."""
    builder = tp.GraphBuilder(dialect)
    return builder, builder.input("x", "float32", shape)


def build(text, **inputs):
    """`y = sin(x); z = add(y, w); return z`. Inputs are float32 shapes, and an array is a buffer.

    `mutate(state, new)` declares a mutation, and `lib.op` is an unknown operator with a result like its operand.
    """
    builder, values = tp.GraphBuilder(), {}
    for name, given in inputs.items():
        is_weight = isinstance(given, np.ndarray)
        values[name] = (
            builder.weight(name, given, kind="buffer") if is_weight else builder.input(name, "float32", given)
        )

    def operand(node):
        if isinstance(node, ast.List | ast.Tuple):
            return [operand(item) for item in node.elts]
        return values[node.id] if isinstance(node, ast.Name) else ast.literal_eval(node)

    for statement in ast.parse(text).body:
        if isinstance(statement, ast.Return):
            outputs = operand(statement.value)
            return builder.build(*(outputs if isinstance(outputs, list) else [outputs]))
        op, args = ast.unparse(statement.value.func), operand(ast.List(statement.value.args))
        op = op if op.startswith(("lib.", "_operator.")) else f"aten.{op}"
        if op == "aten.mutate":
            builder.mutate(*args)
        elif isinstance(statement, ast.Assign):
            name = statement.targets[0].id
            values[name] = builder.call(op, *args, name=name, facts=args[0] if op.startswith("lib.") else None)
        else:
            builder.call(op, *args, outputs=0)
    raise AssertionError("the text has no return")
