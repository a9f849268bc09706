//! Lower bounds by minimum cut. Whatever ran before a node is closed under predecessors, and the least that any such
//! set leaves live is one maximum flow. That, plus the node's results, is a bound on the peak of every order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use petgraph::Direction;
use petgraph::graph::DiGraph;
use smallvec::SmallVec;

use super::budget::Budget;
use super::dag::{Dag, neighbors};
use super::flow::{Network, SINK, SOURCE, UNBOUNDED, Vertex};
use super::problem::{Buffer, BufferId, Rank, lifetimes};
use crate::error::Result;
use crate::table::Table;
use crate::watch::Watch;

/// The vertex of a node that is on neither side yet.
const FREE: Vertex = Vertex(u32::MAX);

type Vertices = Table<Rank, Vertex>;

/// The least that is live at one node's step.
pub(super) struct Cut {
    pub bytes: u64,
    /// The source for the node's ancestors, and the sink for itself and its descendants.
    sides: Vertices,
    /// Each node's vertex, and the network at its maximum flow. None if the flow was cut short.
    solved: Option<(Vertices, Network)>,
}

impl Cut {
    /// Whether `other` may run on either side of the cut's node.
    pub fn is_unordered(&self, other: Rank) -> bool {
        self.sides[other] == FREE
    }

    /// An order that reaches this cut at `order[step]`, and moves few nodes across that step.
    pub fn reorder(&self, order: &[Rank], step: usize) -> Option<Vec<Rank>> {
        let (vertices, network) = self.solved.as_ref()?;
        let earlier = order[..step].iter().map(|&node| vertices[node]);
        let side = network.source_side(earlier.filter(|&vertex| vertex > SINK));
        let runs_before = |node: &Rank| side[vertices[*node]];
        let after = order.iter().copied().filter(|node| !runs_before(node) && *node != order[step]);
        Some(order.iter().copied().filter(runs_before).chain([order[step]]).chain(after).collect())
    }
}

/// Finds cuts in one graph.
#[derive(Clone, Copy)]
pub(super) struct Cutter<'a> {
    pub dag: &'a Dag<'a>,
    /// The problem's graph, or one with more edges.
    pub graph: &'a DiGraph<(), ()>,
    pub weight: fn(&Buffer) -> u64,
}

impl<'a> Cutter<'a> {
    pub fn new(dag: &'a Dag) -> Self {
        Self { dag, graph: &dag.graph, weight: |buffer| buffer.bytes }
    }

    /// The least that is live at `node`'s step in any order. It stops early once it has shown that to be `enough`.
    pub fn at(&self, node: Rank, enough: u64, budget: &mut Budget) -> Result<Cut> {
        let mut sides = Table::filled(FREE, self.dag.problem.nodes);
        self.spread(&mut sides, [node], SINK);
        self.spread(&mut sides, neighbors(self.graph, node, Direction::Incoming), SOURCE);
        let least = self.between(node, &sides, enough, budget)?;
        Ok(Cut { sides, ..least })
    }

    /// Puts `starts` on one side, with all their ancestors for the source and all their descendants for the sink.
    fn spread(&self, sides: &mut Vertices, starts: impl IntoIterator<Item = Rank>, side: Vertex) {
        let direction = if side == SOURCE { Direction::Incoming } else { Direction::Outgoing };
        let mut stack: Vec<Rank> = starts.into_iter().collect();
        while let Some(node) = stack.pop() {
            if sides[node] == FREE {
                sides[node] = side;
                stack.extend(neighbors(self.graph, node, direction));
            }
        }
    }

    /// The cheaper of making the node's result anew, and of running a donor's other readers first to overwrite it.
    fn between(&self, node: Rank, sides: &Vertices, enough: u64, budget: &mut Budget) -> Result<Cut> {
        let dag = self.dag;
        let can_die = |&&donor: &&BufferId| {
            let readers = &dag.readers[donor];
            readers.contains(&node) && readers.iter().all(|&reader| reader == node || sides[reader] != SINK)
        };
        let results = dag.makes[node].iter().map(|&id| dag.buffer(id));
        let (takers, others): (SmallVec<[_; 2]>, SmallVec<[_; 2]>) =
            results.partition(|buffer| buffer.donors.iter().any(|donor| can_die(&donor)));
        let fresh = others.into_iter().map(self.weight).sum();
        let [taker] = takers[..] else {
            return self.solve(sides.clone(), fresh, enough, budget);
        };
        let mut least = self.solve(sides.clone(), fresh + (self.weight)(taker), enough, budget)?;
        for &donor in taker.donors.iter().filter(can_die) {
            let mut sides = sides.clone();
            self.spread(&mut sides, dag.readers[donor].iter().copied(), SOURCE);
            let cut = self.solve(sides, fresh, enough.min(least.bytes), budget)?;
            if cut.bytes < least.bytes {
                least = cut;
            }
        }
        Ok(least)
    }

    /// Nodes whose side is known merge into the source and the sink, which leaves a small network for most graphs.
    fn solve(&self, mut vertices: Vertices, mut bytes: u64, enough: u64, budget: &mut Budget) -> Result<Cut> {
        let dag = self.dag;
        let mut network = Network::new();
        budget.spend(dag.size())?;
        for (_, vertex) in vertices.iter_mut().filter(|(_, vertex)| **vertex == FREE) {
            *vertex = network.add_vertex();
        }
        for (node, &vertex) in vertices.iter().filter(|&(_, &vertex)| vertex > SINK) {
            let earlier = neighbors(self.graph, node, Direction::Incoming).map(|other| vertices[other]);
            earlier.filter(|&other| other > SINK).for_each(|other| network.add_arc(vertex, other, UNBOUNDED));
        }
        let mut waiting = Vec::new();
        for (id, buffer) in dag.problem.buffers.iter() {
            let from = buffer.producer.map_or(SOURCE, |producer| vertices[producer]);
            let weight = (self.weight)(buffer);
            if from == SINK || weight == 0 {
                continue;
            }
            waiting.clear();
            waiting.extend(dag.readers[id].iter().map(|&node| vertices[node]).filter(|&to| to != SOURCE));
            match (buffer.output || waiting.contains(&SINK), &waiting[..]) {
                (true, _) if from == SOURCE => bytes += weight,
                (true, _) => network.add_arc(from, SINK, weight),
                (false, []) => {}
                (false, &[reader]) => network.add_arc(from, reader, weight),
                (false, readers) => {
                    let shared = network.add_vertex();
                    network.add_arc(from, shared, weight);
                    readers.iter().for_each(|&reader| network.add_arc(shared, reader, UNBOUNDED));
                }
            }
        }
        let (flow, complete) = network.maximise(enough.saturating_sub(bytes), budget)?;
        Ok(Cut { bytes: bytes + flow, sides: Table::default(), solved: complete.then_some((vertices, network)) })
    }
}

/// For each node, a number that its cut cannot be above, such as its step in any order. Few cuts then need trying.
pub(super) struct CutLimits(Table<Rank, u64>);

impl CutLimits {
    pub fn new(order: &[Rank], live: &[u64]) -> Self {
        let mut limits = Self(Table::filled(u64::MAX, order.len()));
        limits.lower_to(order, live);
        limits
    }

    pub fn lower_to(&mut self, order: &[Rank], live: &[u64]) {
        for (&node, &bytes) in order.iter().zip(live) {
            self.0[node] = self.0[node].min(bytes);
        }
    }

    /// Raises the budget's bound by at most `count` cuts, those that could be the highest first.
    pub fn raise_bound(&mut self, cutter: Cutter, count: usize, budget: &mut Budget) -> Result<()> {
        let above = self.0.iter().filter(|&(_, &limit)| limit > budget.bound);
        let mut heap: BinaryHeap<_> = above.map(|(node, &limit)| (limit, Reverse(node))).collect();
        for (limit, Reverse(node)) in std::iter::from_fn(|| heap.pop()).take(count) {
            if limit <= budget.bound || budget.is_spent() {
                break;
            }
            let bytes = cutter.at(node, limit, budget)?.bytes;
            budget.bound = budget.bound.max(bytes);
            if !budget.is_spent() {
                self.0[node] = bytes;
            }
        }
        Ok(())
    }
}

/// The highest cut, on each buffer's `least_bytes`.
pub(super) fn by_cuts(dag: &Dag, order: &[Rank], effort: f64, watch: &Watch) -> Result<u64> {
    let budget = &mut Budget::for_bound(dag, effort, watch);
    let cutter = Cutter { weight: |buffer| buffer.least_bytes, ..Cutter::new(dag) };
    let life = lifetimes(dag.problem, order);
    let mut limits = CutLimits::new(order, &life.live);
    if !order.is_sorted() {
        let file = dag.problem.file_order();
        limits.lower_to(&file, &lifetimes(dag.problem, &file).live);
    }
    budget.peak = life.peak();
    budget.bound = by_operands(cutter);
    limits.raise_bound(cutter, usize::MAX, budget)?;
    Ok(budget.bound)
}

/// A bound that takes one pass: the most that one node reads and makes, or all outputs together.
pub(super) fn by_operands(Cutter { dag, weight, .. }: Cutter) -> u64 {
    let throughout: u64 = dag.buffers().filter(|buffer| buffer.is_input() && buffer.output).map(weight).sum();
    let operands = |node: Rank| {
        let fresh = dag.makes[node].iter().map(|&id| dag.buffer(id)).filter(|buffer| buffer.donors.is_empty());
        dag.reads[node].iter().map(|&id| dag.buffer(id)).chain(fresh).map(weight).sum::<u64>() + throughout
    };
    let outputs = dag.buffers().filter(|buffer| buffer.output).map(weight).sum();
    dag.nodes().map(operands).fold(outputs, u64::max)
}
