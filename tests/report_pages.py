"""Models for the report to draw, and a reader of its page."""

import json
from html.parser import HTMLParser

from onnx import TensorProto, helper
from onnx_graphs import load

HOSTILE = [
    "</script><script>window.hacked=1</script>",
    "<img src=x onerror=window.hacked=1>",
    "<!--<script>",
    "\"'></iframe>&amp;",
    "$script ${data} \\u003c",
    "__proto__",
    "\u540d\u524d",
]


def chain(names):
    """A model in which each named value is made from the one before."""
    values = ["x", *names]
    nodes = [helper.make_node("Relu", [values[at]], [name], name) for at, name in enumerate(names)]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [4, 64])] for name in (values[0], values[-1])]
    model = helper.make_model(helper.make_graph(nodes, "chain", *ends), producer_name=names[0] if names else "")
    return load(model)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.data = [], None
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.data is None and self.tags and self.tags[-1][1].get("id") == "data":
            self.data = json.loads(data)
