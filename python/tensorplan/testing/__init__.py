"""Hypothesis strategies for testing your own planner, loader or runtime. Needs the extra `testing`."""

from tensorplan.testing._bare import bare_graphs
from tensorplan.testing._buffers import BufferSet, buffer_sets
from tensorplan.testing._classes import class_types, types
from tensorplan.testing._generated import GeneratedGraph, Step
from tensorplan.testing._graphs import graphs

__all__ = ["BufferSet", "GeneratedGraph", "Step", "bare_graphs", "buffer_sets", "class_types", "graphs", "types"]
