//! Kahn's algorithm with a binary heap, over any graph that petgraph can visit.
//! The result depends on the priorities and the set of edges, never on the order in which edges are stored.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;

use petgraph::csr::Csr;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{IntoNeighbors, IntoNodeIdentifiers, NodeIndexable};

use crate::error::{Error, Result, ensure, err};

/// A cycle that keeps a graph from being sorted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cycle<N = u32> {
    /// Each member has an edge to the next, and the last to the first. The one with the lowest index comes first.
    pub members: Vec<N>,
}

impl<N: fmt::Debug> fmt::Display for Cycle<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 40;
        f.write_str("the graph has a cycle: ")?;
        for member in self.members.iter().take(SHOWN) {
            write!(f, "{member:?} -> ")?;
        }
        if self.members.len() > SHOWN {
            write!(f, "({} more) -> ", self.members.len() - SHOWN)?;
        }
        self.members.first().map_or(Ok(()), |first| write!(f, "{first:?}"))
    }
}

impl<N: fmt::Debug> std::error::Error for Cycle<N> {}

impl<N: fmt::Debug> From<Cycle<N>> for Error {
    fn from(cycle: Cycle<N>) -> Self {
        err!(Cycle, "{cycle}")
    }
}

/// Sorts a directed graph so that every edge points forward, in O((n + m) log n) and without recursion.
///
/// Of the nodes that are ready, the one with the smallest priority goes next. Ties go to the node that became ready at
/// an earlier step, and then to the lower index. `priority` is called once per node, and edges may repeat.
///
/// ```
/// use petgraph::graph::DiGraph;
///
/// let mut graph = DiGraph::<&str, ()>::new();
/// let [socks, shoes, hat] = ["socks", "shoes", "hat"].map(|name| graph.add_node(name));
/// graph.add_edge(socks, shoes, ());
/// assert_eq!(tensorplan::order::toposort(&graph, |node| graph[node]), Ok(vec![hat, socks, shoes]));
/// ```
///
/// # Errors
///
/// One of the graph's cycles, if it has any.
pub fn toposort<G, P>(graph: G, mut priority: impl FnMut(G::NodeId) -> P) -> Result<Vec<G::NodeId>, Cycle<G::NodeId>>
where
    G: IntoNeighbors + IntoNodeIdentifiers + NodeIndexable,
    P: Ord,
{
    let mut waiting = vec![0_usize; graph.node_bound()];
    let mut count = 0;
    for node in graph.node_identifiers() {
        count += 1;
        graph.neighbors(node).for_each(|next| waiting[graph.to_index(next)] += 1);
    }
    // Nodes are numbered as they become ready, and that number breaks ties.
    let mut arrivals = Vec::with_capacity(count);
    let mut arrive = |index: usize, arrivals: &mut Vec<_>| {
        let node = graph.from_index(index);
        arrivals.push((node, graph.neighbors(node)));
        Reverse((priority(node), arrivals.len() - 1))
    };
    let mut fresh: Vec<usize> = graph.node_identifiers().map(|node| graph.to_index(node)).collect();
    fresh.retain(|&index| waiting[index] == 0);
    fresh.sort_unstable();
    // Sources are known from the start, and sorting them once keeps the heap small.
    let mut sources: Vec<_> = fresh.drain(..).map(|index| arrive(index, &mut arrivals)).collect();
    sources.sort_unstable();
    let (mut ready, mut order) = (BinaryHeap::new(), Vec::with_capacity(count));
    while let Some(Reverse((_, number))) = if sources.last() > ready.peek() { sources.pop() } else { ready.pop() } {
        let (node, successors) = &mut arrivals[number];
        order.push(*node);
        for index in successors.map(|next| graph.to_index(next)) {
            waiting[index] -= 1;
            if waiting[index] == 0 {
                fresh.push(index);
            }
        }
        fresh.sort_unstable();
        fresh.drain(..).for_each(|index| ready.push(arrive(index, &mut arrivals)));
    }
    if order.len() == count { Ok(order) } else { Err(find_cycle(graph, &waiting)) }
}

/// Every node that still waits has a predecessor that does too, so a walk backwards must meet itself.
fn find_cycle<G>(graph: G, waiting: &[usize]) -> Cycle<G::NodeId>
where
    G: IntoNeighbors + NodeIndexable,
{
    let mut previous = vec![0; waiting.len()];
    let mut at = 0;
    for index in (0..waiting.len()).rev().filter(|&index| waiting[index] > 0) {
        graph.neighbors(graph.from_index(index)).for_each(|next| previous[graph.to_index(next)] = index);
        at = index;
    }
    let mut seen = vec![false; waiting.len()];
    while !std::mem::replace(&mut seen[at], true) {
        at = previous[at];
    }
    let walk = std::iter::successors(Some(at), |&index| Some(previous[index]).filter(|&before| before != at));
    let mut members: Vec<usize> = walk.collect();
    members.reverse();
    let lowest = (0..members.len()).min_by_key(|&place| members[place]).unwrap_or(0);
    members.rotate_left(lowest);
    Cycle { members: members.into_iter().map(|index| graph.from_index(index)).collect() }
}

/// [`toposort`] for a graph that is given as edges between the nodes `0..node_count`.
///
/// ```
/// let sorted = tensorplan::order::toposort_edges(3, &[(2, 0)], |node| node)?;
/// assert_eq!(sorted, Ok(vec![1, 2, 0]));
/// # Ok::<(), tensorplan::Error>(())
/// ```
///
/// # Errors
///
/// The outer error is for an edge that names no node, or a graph too large for 32-bit indices or for memory. The inner is a cycle.
pub fn toposort_edges<P: Ord>(
    node_count: usize,
    edges: &[(u32, u32)],
    priority: impl FnMut(u32) -> P,
) -> Result<Result<Vec<u32>, Cycle>> {
    ensure!(node_count.max(edges.len()) < u32::MAX as usize, Usage, "a graph has fewer than 2^32 - 1 nodes and edges");
    // A count costs the caller nothing to name, and a failed allocation would abort the process.
    let mut probe = Vec::<[usize; 6]>::new();
    let fits = probe.try_reserve_exact(node_count).is_ok();
    drop(std::hint::black_box(probe));
    ensure!(fits, Limit, "there is not enough memory to sort {node_count} nodes");
    for (index, &(from, to)) in edges.iter().enumerate() {
        let known = (from.max(to) as usize) < node_count;
        ensure!(known, Usage, "edge {index} is ({from}, {to}), but there are {node_count} nodes");
    }
    Ok(toposort(&compressed(node_count, edges), priority))
}

/// Of the ready nodes, the lowest index first. Every edge must lie within `0..node_count`.
pub(crate) fn sort_edges(node_count: usize, edges: &[(u32, u32)]) -> Result<Vec<u32>, Cycle> {
    if edges.iter().all(|(from, to)| from < to) {
        return Ok((0..node_count as u32).collect());
    }
    toposort(&compressed(node_count, edges), |node| node)
}

/// A graph with each node's successors side by side. On a large graph that saves most of the cache misses.
fn compressed(node_count: usize, edges: &[(u32, u32)]) -> Csr {
    let mut keys: Vec<u64> = edges.iter().map(|&(from, to)| u64::from(from) << 32 | u64::from(to)).collect();
    keys.sort_unstable();
    keys.dedup();
    let sorted: Vec<(u32, u32)> = keys.into_iter().map(|key| ((key >> 32) as u32, key as u32)).collect();
    // It refuses only edges that are out of order or repeated.
    let mut graph = Csr::from_sorted_edges(&sorted).unwrap_or_default();
    for _ in graph.node_count()..node_count {
        graph.add_node(());
    }
    graph
}

pub(super) fn graph_of(node_count: usize, edges: &[(u32, u32)]) -> DiGraph<(), ()> {
    let mut graph = DiGraph::with_capacity(node_count, edges.len());
    for _ in 0..node_count {
        graph.add_node(());
    }
    for &(from, to) in edges {
        graph.add_edge(from.into(), to.into(), ());
    }
    graph
}

pub(super) fn sort_graph<P: Ord>(
    graph: &DiGraph<(), ()>,
    mut priority: impl FnMut(u32) -> P,
) -> Result<Vec<u32>, Cycle> {
    let numbers = |nodes: Vec<NodeIndex>| nodes.into_iter().map(|node| node.index() as u32).collect();
    toposort(graph, |node| priority(node.index() as u32))
        .map(numbers)
        .map_err(|cycle| Cycle { members: numbers(cycle.members) })
}
