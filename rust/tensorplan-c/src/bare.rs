//! A runtime's own graph, built one call at a time. It is judged when it is scheduled or verified.

use std::mem::MaybeUninit;

use tensorplan::schedule::{Buffer, Graph, Node};
use tensorplan::{ErrorKind, Result};

use crate::boundary::{answer, array, at, fail, given, owned, release};
use crate::status::{guard, tp_status};

/// Sized buffers, and the nodes that read and write them. Both are numbered from 0 as they are added.
#[derive(Default)]
pub struct tp_bare_graph(pub(crate) Graph);

fn push<T>(items: &mut Vec<T>, item: T) -> Result<u32> {
    let index = u32::try_from(items.len()).or_else(|_| fail(ErrorKind::Limit, "an index must fit in 32 bits"))?;
    items.push(item);
    Ok(index)
}

fn change(graph: Option<&mut tp_bare_graph>, how: impl FnOnce(&mut Graph)) -> tp_status {
    guard(|| given(graph, "graph").map(|graph| how(&mut graph.0)))
}

fn change_node(graph: Option<&mut tp_bare_graph>, node: u32, how: impl FnOnce(&mut Node)) -> tp_status {
    guard(|| {
        let nodes = &mut given(graph, "graph")?.0.nodes;
        at(nodes, node as usize, "node")?;
        how(&mut nodes[node as usize]);
        Ok(())
    })
}

/// An empty graph. Owned: tp_bare_graph_free.
#[unsafe(no_mangle)]
pub extern "C" fn tp_bare_graph_new(graph: Option<&mut MaybeUninit<*mut tp_bare_graph>>) -> tp_status {
    answer(graph, || Ok(owned(tp_bare_graph::default())))
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn tp_bare_graph_free(graph: Option<Box<tp_bare_graph>>) {
    release(graph);
}

/// A buffer whose offset is a multiple of a power of two, in a bank from 0 to 255. Each bank has offsets of its own.
#[unsafe(no_mangle)]
pub extern "C" fn tp_bare_graph_add_buffer(
    graph: Option<&mut tp_bare_graph>,
    size: u64,
    alignment: u64,
    bank: u32,
    index: Option<&mut MaybeUninit<u32>>,
) -> tp_status {
    let mut buffer = Buffer::new(size);
    buffer.alignment = alignment;
    buffer.bank = bank;
    answer(index, || push(&mut given(graph, "graph")?.0.buffers, buffer))
}

/// A node, which runs after the writers of what it reads. A buffer has one writer, unless it is persistent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_bare_graph_add_node(
    graph: Option<&mut tp_bare_graph>,
    reads: *const u32,
    read_count: usize,
    writes: *const u32,
    write_count: usize,
    index: Option<&mut MaybeUninit<u32>>,
) -> tp_status {
    answer(index, || {
        // SAFETY: the header's rule for arrays.
        let node = unsafe { Node::new(array(reads, read_count, "reads")?, array(writes, write_count, "writes")?) };
        push(&mut given(graph, "graph")?.0.nodes, node)
    })
}

/// Makes a node run after another.
#[unsafe(no_mangle)]
pub extern "C" fn tp_bare_graph_add_after(graph: Option<&mut tp_bare_graph>, node: u32, earlier: u32) -> tp_status {
    change_node(graph, node, |node| node.after.push(earlier))
}

/// Gives a node a buffer that it alone uses, and only while it runs.
#[unsafe(no_mangle)]
pub extern "C" fn tp_bare_graph_add_scratch(graph: Option<&mut tp_bare_graph>, node: u32, buffer: u32) -> tp_status {
    change_node(graph, node, |node| node.scratch.push(buffer))
}

/// Allows a node's result to start at the same offset as a buffer that the node reads. The planner does that where
/// both have the same bank and rounded size, and nothing needs the old contents afterwards.
#[unsafe(no_mangle)]
pub extern "C" fn tp_bare_graph_allow_overwrite(
    graph: Option<&mut tp_bare_graph>,
    node: u32,
    result: u32,
    read: u32,
) -> tp_status {
    change_node(graph, node, |node| node.overwrites.push((result, read)))
}

/// The caller fills this buffer before the first node runs. It is free after its last reader.
#[unsafe(no_mangle)]
pub extern "C" fn tp_bare_graph_mark_input(graph: Option<&mut tp_bare_graph>, buffer: u32) -> tp_status {
    change(graph, |graph| graph.inputs.push(buffer))
}

/// The caller reads this buffer after the last node has run.
#[unsafe(no_mangle)]
pub extern "C" fn tp_bare_graph_mark_output(graph: Option<&mut tp_bare_graph>, buffer: u32) -> tp_status {
    change(graph, |graph| graph.outputs.push(buffer))
}

/// This buffer lives throughout, and any number of nodes may write it. Two nodes that use it stay in the order in
/// which they were added, unless both only read it.
#[unsafe(no_mangle)]
pub extern "C" fn tp_bare_graph_mark_persistent(graph: Option<&mut tp_bare_graph>, buffer: u32) -> tp_status {
    change(graph, |graph| graph.persistent.push(buffer))
}
