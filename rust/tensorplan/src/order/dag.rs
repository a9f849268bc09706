//! A problem with the indexes that the algorithms walk: its dependency graph, and who makes and reads each buffer.

use petgraph::Direction;
use petgraph::graph::DiGraph;

use super::lists::Lists;
use super::problem::{Buffer, BufferId, Problem, Rank};
use crate::table::{Id, Table};

/// One item per edge, so a node may come up more than once.
pub(super) fn neighbors(
    graph: &DiGraph<(), ()>,
    node: Rank,
    direction: Direction,
) -> impl Iterator<Item = Rank> + Clone {
    graph.neighbors_directed(node.0.into(), direction).map(|other| Rank(other.index() as u32))
}

pub(super) struct Dag<'a> {
    pub problem: &'a Problem,
    pub graph: DiGraph<(), ()>,
    /// The buffers of each node.
    pub makes: Lists<Rank, BufferId>,
    /// The buffers that each node reads and that can die, each once.
    pub reads: Lists<Rank, BufferId>,
    /// The distinct readers of each buffer that can die.
    pub readers: Lists<BufferId, Rank>,
}

impl<'a> Dag<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let mut uses = Vec::with_capacity(problem.edges.len());
        let mut last_read = Table::filled(None, problem.nodes);
        for (id, buffer) in problem.buffers.iter().filter(|(_, buffer)| !buffer.output) {
            for &reader in &buffer.readers {
                if Some(reader) != buffer.producer && last_read[reader].replace(id) != Some(id) {
                    uses.push((id, reader));
                }
            }
        }
        let mut graph = DiGraph::with_capacity(problem.nodes, problem.edges.len());
        for _ in 0..problem.nodes {
            graph.add_node(());
        }
        graph.extend_with_edges(problem.edges.iter().map(|&(from, to)| (from.0, to.0)));
        let made = problem.buffers.iter().filter_map(|(id, buffer)| Some((buffer.producer?, id)));
        Self {
            problem,
            graph,
            makes: Lists::new(problem.nodes, made),
            reads: Lists::new(problem.nodes, uses.iter().map(|&(id, reader)| (reader, id))),
            readers: Lists::new(problem.buffers.len(), uses.iter().copied()),
        }
    }

    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = Rank> + use<> {
        Rank::first(self.problem.nodes)
    }

    /// The work of one pass over the problem.
    pub fn size(&self) -> usize {
        self.problem.nodes + self.problem.edges.len() + self.problem.buffers.len() + self.readers.total()
    }

    pub fn buffer(&self, id: BufferId) -> &'a Buffer {
        &self.problem.buffers[id]
    }

    pub fn buffers(&self) -> impl Iterator<Item = &'a Buffer> + use<'a> {
        self.problem.buffers.values().iter()
    }

    pub fn predecessors(&self, node: Rank) -> impl Iterator<Item = Rank> + Clone {
        neighbors(&self.graph, node, Direction::Incoming)
    }

    pub fn successors(&self, node: Rank) -> impl Iterator<Item = Rank> + Clone {
        neighbors(&self.graph, node, Direction::Outgoing)
    }

    /// The bytes of all of a node's results.
    pub fn made_bytes(&self, node: Rank) -> u64 {
        self.makes[node].iter().map(|&id| self.buffer(id).bytes).sum()
    }

    /// The bytes of the results that outlive the node's step.
    pub fn kept_bytes(&self, node: Rank) -> u64 {
        let kept = self.makes[node].iter().filter(|&&id| self.buffer(id).output || !self.readers[id].is_empty());
        kept.map(|&id| self.buffer(id).bytes).sum()
    }
}
