//! From the caller's graph to the scheduler's problem. Buffers keep their indices, and nodes are numbered by rank.

use super::graph::{Graph, Origin};
use super::solve::Constraint;
use crate::error::{Result, err};
use crate::order::{self, BufferId, Policy, Problem, Rank};
use crate::table::Table;

pub(super) struct Lowered {
    pub problem: Problem,
    pub constraints: Table<BufferId, Constraint>,
    /// The caller's indices.
    pub nodes: Table<Rank, u32>,
}

pub(super) fn lower(graph: &Graph) -> Result<Lowered> {
    let origins = graph.check()?;
    let edges = edges(graph, &origins);
    let nodes: Table<Rank, u32> = order::sort_edges(graph.nodes.len(), &edges)?.into_iter().collect();
    let mut ranks = vec![Rank(0); nodes.len()];
    nodes.iter().for_each(|(rank, &node)| ranks[node as usize] = rank);
    let edges = edges.into_iter().map(|(from, to)| (ranks[from as usize], ranks[to as usize])).collect();

    let mut buffers = Vec::with_capacity(origins.len());
    let mut total = 0_i64;
    for (index, (buffer, &origin)) in graph.buffers.iter().zip(&origins).enumerate() {
        let overflow = || err!(Overflow, "with buffer {index}, of {} bytes, the sizes overflow 64 bits", buffer.size);
        let size = if origin == Origin::Unused { 0 } else { buffer.size };
        let bytes = size.checked_next_multiple_of(buffer.alignment).ok_or_else(overflow)?;
        total = total.checked_add_unsigned(bytes).ok_or_else(overflow)?;
        let producer = match origin {
            Origin::ResultOf(node) | Origin::ScratchOf(node) => Some(ranks[node as usize]),
            Origin::Unused | Origin::Input | Origin::Persistent => None,
        };
        let output = origin == Origin::Persistent;
        buffers.push(order::Buffer { bytes, least_bytes: bytes, producer, output, ..Default::default() });
    }
    graph.outputs.iter().for_each(|&output| buffers[output as usize].output = true);
    for (node, &rank) in graph.nodes.iter().zip(&ranks) {
        node.reads.iter().for_each(|&read| buffers[read as usize].readers.push(rank));
        for &(result, read) in &node.overwrites {
            let [made, old] =
                [result, read].map(|buffer| (buffers[buffer as usize].bytes, graph.buffers[buffer as usize].bank));
            if made == old && !buffers[read as usize].output {
                buffers[result as usize].donors.push(BufferId(read));
            }
        }
    }
    let constraints = graph.buffers.iter().map(|buffer| Constraint { bank: buffer.bank, alignment: buffer.alignment });
    Ok(Lowered {
        problem: Problem { nodes: nodes.len(), edges, buffers: buffers.into_iter().collect() },
        constraints: constraints.collect(),
        nodes,
    })
}

/// What must run before what, by the caller's indices.
fn edges(graph: &Graph, origins: &[Origin]) -> Vec<(u32, u32)> {
    let mut edges = Vec::with_capacity(2 * graph.nodes.len());
    // For each persistent buffer: its last writer so far, and its readers since.
    let mut hazards = rustc_hash::FxHashMap::<u32, (Option<u32>, Vec<u32>)>::default();
    for (index, node) in (0..).zip(&graph.nodes) {
        edges.extend(node.after.iter().map(|&other| (other, index)));
        for &read in &node.reads {
            match origins[read as usize] {
                Origin::ResultOf(writer) => edges.push((writer, index)),
                Origin::Persistent => {
                    let (writer, readers) = hazards.entry(read).or_default();
                    edges.extend(writer.map(|writer| (writer, index)));
                    readers.push(index);
                }
                _ => {}
            }
        }
        for &written in node.writes.iter().filter(|&&written| origins[written as usize] == Origin::Persistent) {
            let (writer, readers) = hazards.entry(written).or_default();
            let earlier = readers.drain(..).chain(writer.replace(index));
            edges.extend(earlier.filter(|&other| other != index).map(|other| (other, index)));
        }
    }
    edges
}

impl Lowered {
    /// The policy with its priorities by rank.
    pub(super) fn policy(&self, policy: &Policy) -> Result<Policy> {
        let Policy::Priority(priorities) = policy else { return Ok(policy.clone()) };
        order::check_priorities(priorities, self.nodes.len())?;
        Ok(Policy::Priority(self.nodes.values().iter().map(|&node| priorities[node as usize]).collect()))
    }
}
