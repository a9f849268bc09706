//! Checks an order and offsets by playing them through. It shares nothing with the planner but the graph's own rules.
//!
//! The model: each bank is a map from byte ranges to the buffer that holds them. A buffer enters when it is written and
//! leaves after its last reader, and nothing may enter where another buffer is, unless it is allowed to overwrite that.

use std::collections::BTreeMap;

use super::graph::{Graph, Node, Origin};
use crate::error::{Result, bail, ensure, err};

/// Checks any planner's order and offsets, and gives the bytes that each bank needs for them.
///
/// Buffers take exactly their size here, with no rounding, and a result may overwrite a buffer of any size.
///
/// # Errors
/// `Plan`, naming the nodes or buffers at fault, or `Graph` and `Overflow` as for [`schedule`](super::schedule).
pub fn verify(graph: &Graph, order: &[u32], offsets: &[u64]) -> Result<Vec<u64>> {
    let origins = graph.check()?;
    check_order(graph, &origins, order)?;
    let sizes = check_offsets(graph, &origins, offsets)?;

    let mut memory = Memory { graph, offsets, claims: vec![0; offsets.len()], held: BTreeMap::new() };
    let reads = graph.nodes.iter().flat_map(|node| &node.reads);
    reads.chain(&graph.outputs).chain(&graph.persistent).for_each(|&buffer| memory.claims[buffer as usize] += 1);
    let given = (0..).zip(&origins).filter(|(_, origin)| matches!(origin, Origin::Input | Origin::Persistent));
    for (buffer, _) in given {
        memory.enter(buffer).map_err(|error| error.at("before the first node"))?;
    }
    graph.inputs.iter().for_each(|&input| memory.release(input));
    for &index in order {
        memory.run(&graph.nodes[index as usize], &origins).map_err(|error| error.at(format_args!("node {index}")))?;
    }
    Ok(sizes)
}

fn check_order(graph: &Graph, origins: &[Origin], order: &[u32]) -> Result<()> {
    let count = graph.nodes.len();
    ensure!(order.len() == count, Plan, "the order has {} nodes, but the graph has {count}", order.len());
    let mut steps = vec![None; count];
    for (step, &node) in order.iter().enumerate() {
        let slot = steps.get_mut(node as usize);
        let slot = slot.ok_or_else(|| err!(Plan, "the order has node {node}, but there are {count} nodes"))?;
        ensure!(slot.replace(step).is_none(), Plan, "the order has node {node} twice");
    }
    let step = |node: u32| steps[node as usize];
    // For each persistent buffer, of the nodes listed so far: the writer, and the user of any kind, that runs last.
    let mut last_writer = vec![None; origins.len()];
    let mut last_user: Vec<Option<u32>> = vec![None; origins.len()];
    for (index, node) in (0..).zip(&graph.nodes) {
        if let Some(other) = node.after.iter().find(|&&other| step(other) >= step(index)) {
            bail!(Plan, "node {index} must follow node {other}, but does not");
        }
        let reads = node.reads.iter().map(|&buffer| (buffer as usize, false));
        for (buffer, writes) in reads.chain(node.writes.iter().map(|&buffer| (buffer as usize, true))) {
            match origins[buffer] {
                Origin::ResultOf(writer) if !writes && step(writer) >= step(index) => {
                    bail!(Plan, "node {index} reads buffer {buffer} before node {writer} has written it")
                }
                Origin::Persistent => {
                    let earlier = if writes { last_user[buffer] } else { last_writer[buffer] };
                    if let Some(other) = earlier.filter(|&other| step(other) > step(index)) {
                        bail!(
                            Plan,
                            "nodes {other} and {index} have changed places, but one writes buffer {buffer} and both use it"
                        );
                    }
                    last_user[buffer] = last_user[buffer].into_iter().chain([index]).max_by_key(|&user| step(user));
                    last_writer[buffer] = if writes { Some(index) } else { last_writer[buffer] };
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// Gives the highest end in each bank.
fn check_offsets(graph: &Graph, origins: &[Origin], offsets: &[u64]) -> Result<Vec<u64>> {
    let count = graph.buffers.len();
    ensure!(offsets.len() == count, Plan, "there are {} offsets for {count} buffers", offsets.len());
    let mut sizes = vec![0; graph.bank_count()];
    for (index, (buffer, &offset)) in graph.buffers.iter().zip(offsets).enumerate() {
        if origins[index] == Origin::Unused {
            continue;
        }
        let alignment = buffer.alignment;
        ensure!(offset % alignment == 0, Plan, "buffer {index} is at {offset}, which is no multiple of {alignment}");
        let end = offset.checked_add(buffer.size);
        let end = end.ok_or_else(|| err!(Overflow, "the end of buffer {index} overflows 64 bits"))?;
        sizes[buffer.bank as usize] = end.max(sizes[buffer.bank as usize]);
    }
    Ok(sizes)
}

struct Memory<'a> {
    graph: &'a Graph,
    offsets: &'a [u64],
    /// By buffer: the reads that are still to come, with one that never comes for an output or a persistent buffer.
    claims: Vec<usize>,
    /// From a bank and an offset to the end and the buffer.
    held: BTreeMap<(u32, u64), (u64, u32)>,
}

impl Memory<'_> {
    fn start(&self, buffer: u32) -> (u32, u64) {
        (self.graph.buffers[buffer as usize].bank, self.offsets[buffer as usize])
    }

    fn end(&self, buffer: u32) -> u64 {
        self.offsets[buffer as usize] + self.graph.buffers[buffer as usize].size
    }

    fn is_held(&self, buffer: u32) -> bool {
        self.held.get(&self.start(buffer)).is_some_and(|&(_, holder)| holder == buffer)
    }

    fn enter(&mut self, buffer: u32) -> Result<()> {
        self.hold(buffer, self.end(buffer))
    }

    fn hold(&mut self, buffer: u32, end: u64) -> Result<()> {
        let (bank, start) = self.start(buffer);
        if start == end {
            return Ok(());
        }
        if let Some((&(_, from), &(to, other))) = self.held.range((bank, 0)..(bank, end)).next_back()
            && to > start
        {
            let (from, to) = (from.max(start), to.min(end));
            bail!(Plan, "buffers {other} and {buffer} are live together, and share bytes {from}..{to} of bank {bank}");
        }
        self.held.insert((bank, start), (end, buffer));
        Ok(())
    }

    /// Frees a buffer that has no claims left. One that stays holds just its own bytes from now on.
    fn release(&mut self, buffer: u32) {
        if self.is_held(buffer) {
            let start = self.start(buffer);
            self.held.remove(&start);
            if self.claims[buffer as usize] > 0 {
                self.held.insert(start, (self.end(buffer), buffer));
            }
        }
    }

    fn run(&mut self, node: &Node, origins: &[Origin]) -> Result<()> {
        node.reads.iter().for_each(|&read| self.claims[read as usize] -= 1);
        for &(result, read) in &node.overwrites {
            let lies_on_it = self.start(result) == self.start(read) && self.graph.buffers[result as usize].size > 0;
            if lies_on_it && self.claims[read as usize] == 0 && self.is_held(read) {
                self.held.remove(&self.start(read));
                // The node reads all of the old buffer, also where the result is shorter.
                self.hold(result, self.end(result).max(self.end(read)))?;
            }
        }
        for &buffer in node.writes.iter().chain(&node.scratch) {
            if origins[buffer as usize] != Origin::Persistent && !self.is_held(buffer) {
                self.enter(buffer)?;
            }
        }
        node.reads.iter().chain(&node.writes).chain(&node.scratch).for_each(|&buffer| self.release(buffer));
        Ok(())
    }
}
