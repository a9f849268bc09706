//! A problem with the indexes that the algorithms walk: its dependency graph, and who makes and reads each buffer.

use std::ops::Index;

use petgraph::Direction;
use petgraph::graph::DiGraph;

use super::problem::{Buffer, Problem};
use super::sort::graph_of;

/// Lists of numbers, one per key, in one allocation.
pub(super) struct Lists {
    starts: Vec<usize>,
    items: Vec<u32>,
}

impl Lists {
    /// Groups `(key, item)` pairs by key. Each list keeps the order of the pairs.
    pub fn new(keys: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let mut starts = vec![0; keys + 2];
        pairs.clone().for_each(|(key, _)| starts[key as usize + 2] += 1);
        for key in 2..starts.len() {
            starts[key] += starts[key - 1];
        }
        let mut items = vec![0; starts[keys + 1]];
        pairs.for_each(|(key, item)| {
            let next = &mut starts[key as usize + 1];
            items[*next] = item;
            *next += 1;
        });
        Self { starts, items }
    }
}

impl Index<u32> for Lists {
    type Output = [u32];

    fn index(&self, key: u32) -> &[u32] {
        &self.items[self.starts[key as usize]..self.starts[key as usize + 1]]
    }
}

/// One item per edge, so a node may come up more than once.
pub(super) fn neighbors(graph: &DiGraph<(), ()>, node: u32, direction: Direction) -> impl Iterator<Item = u32> + Clone {
    graph.neighbors_directed(node.into(), direction).map(|other| other.index() as u32)
}

pub(super) struct Dag<'a> {
    pub problem: &'a Problem,
    pub graph: DiGraph<(), ()>,
    /// The buffers of each node.
    pub makes: Lists,
    /// The buffers that each node reads and that can die, each once.
    pub reads: Lists,
    /// The distinct readers of each buffer that can die.
    pub readers: Lists,
}

impl<'a> Dag<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let numbered = (0_u32..).zip(&problem.buffers);
        let mut uses = Vec::with_capacity(problem.edges.len());
        let mut last_read = vec![u32::MAX; problem.nodes];
        for (id, buffer) in numbered.clone().filter(|(_, buffer)| !buffer.output) {
            for &reader in &buffer.readers {
                if Some(reader) != buffer.producer() && std::mem::replace(&mut last_read[reader as usize], id) != id {
                    uses.push((id, reader));
                }
            }
        }
        Self {
            problem,
            graph: graph_of(problem.nodes, &problem.edges),
            makes: Lists::new(problem.nodes, numbered.filter_map(|(id, buffer)| Some((buffer.producer()?, id)))),
            reads: Lists::new(problem.nodes, uses.iter().map(|&(id, reader)| (reader, id))),
            readers: Lists::new(problem.buffers.len(), uses.iter().copied()),
        }
    }

    pub fn nodes(&self) -> std::ops::Range<u32> {
        0..self.problem.nodes as u32
    }

    /// The work of one pass over the problem.
    pub fn size(&self) -> usize {
        self.problem.nodes + self.problem.edges.len() + self.problem.buffers.len() + self.readers.items.len()
    }

    pub fn buffer(&self, id: u32) -> &'a Buffer {
        &self.problem.buffers[id as usize]
    }

    pub fn predecessors(&self, node: u32) -> impl Iterator<Item = u32> + Clone {
        neighbors(&self.graph, node, Direction::Incoming)
    }

    pub fn successors(&self, node: u32) -> impl Iterator<Item = u32> + Clone {
        neighbors(&self.graph, node, Direction::Outgoing)
    }

    /// The bytes of all of a node's results.
    pub fn made_bytes(&self, node: u32) -> u64 {
        self.makes[node].iter().map(|&id| self.buffer(id).bytes).sum()
    }

    /// The bytes of the results that outlive the node's step.
    pub fn kept_bytes(&self, node: u32) -> u64 {
        let kept = self.makes[node].iter().filter(|&&id| self.buffer(id).output || !self.readers[id].is_empty());
        kept.map(|&id| self.buffer(id).bytes).sum()
    }
}
