//! Kahn's algorithm with a binary heap, over any graph that petgraph can visit.
//! The result depends on the priorities and the set of edges, never on the order in which edges are stored.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fmt;

use petgraph::visit::{IntoNeighbors, IntoNodeIdentifiers, NodeIndexable};

use super::dag::Dag;
use super::lists::Lists;
use super::problem::Rank;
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
    let nodes = || graph.node_identifiers().map(|node| graph.to_index(node));
    let successors = |index| graph.neighbors(graph.from_index(index)).map(|next| graph.to_index(next));
    let named = |indices: Vec<usize>| indices.into_iter().map(|index| graph.from_index(index)).collect();
    let sorted = sort(graph.node_bound(), nodes(), nodes().flat_map(successors), successors, |index| {
        priority(graph.from_index(index))
    });
    sorted.map(named).map_err(|cycle| Cycle { members: named(cycle.members) })
}

/// What the sorter counts nodes and edges in. Half the width is half the cache misses.
trait Count: Copy + Ord {
    fn new(count: usize) -> Self;
    fn get(self) -> usize;
}

impl Count for u32 {
    fn new(count: usize) -> Self {
        count as Self
    }

    fn get(self) -> usize {
        self as usize
    }
}

impl Count for usize {
    fn new(count: usize) -> Self {
        count
    }

    fn get(self) -> usize {
        self
    }
}

/// Sorts `nodes`, which are below `bound`. `heads` has the node that each edge points to.
fn sort<N: Count, P: Ord, I: Iterator<Item = N>>(
    bound: usize,
    nodes: impl Iterator<Item = N>,
    heads: impl Iterator<Item = N>,
    successors: impl Fn(N) -> I,
    mut priority: impl FnMut(N) -> P,
) -> Result<Vec<N>, Cycle<N>> {
    let mut waiting = vec![N::new(0); bound];
    heads.for_each(|head| waiting[head.get()] = N::new(waiting[head.get()].get() + 1));
    let mut entry = |node: N, ready_at: usize| Reverse((priority(node), N::new(ready_at), node));
    // Sources are known from the start, and sorting them once keeps the heap small.
    let mut count = 0;
    let sources = nodes.inspect(|_| count += 1).filter(|node| waiting[node.get()].get() == 0);
    let mut sources: Vec<_> = sources.map(|node| entry(node, 0)).collect();
    sources.sort_unstable();
    let mut ready = BinaryHeap::new();
    let mut order = Vec::with_capacity(count);
    let mut noted = Vec::new();
    loop {
        let is_source = sources.last() > ready.peek();
        let Some(&Reverse((_, _, node))) = (if is_source { sources.last() } else { ready.peek() }) else { break };
        order.push(node);
        let mut fresh = 0;
        for next in successors(node) {
            waiting[next.get()] = N::new(waiting[next.get()].get() - 1);
            // Whether a node is ready is hard to predict, so each is written down, and only a ready one is counted.
            match noted.get_mut(fresh) {
                Some(slot) => *slot = next,
                None => noted.push(next),
            }
            fresh += usize::from(waiting[next.get()].get() == 0);
        }
        let mut fresh = noted[..fresh].iter().map(|&next| entry(next, order.len()));
        if is_source {
            sources.pop();
        } else if let Some(mut top) = ready.peek_mut() {
            // To take the top's place is one pass down the heap, where a pop and a push are two.
            match fresh.next() {
                Some(next) => *top = next,
                None => drop(PeekMut::pop(top)),
            }
        }
        fresh.for_each(|next| ready.push(next));
    }
    if order.len() == count { Ok(order) } else { Err(find_cycle(successors, &waiting)) }
}

/// Every node that still waits has a predecessor that does too, so a walk backwards must meet itself.
fn find_cycle<N: Count, I: Iterator<Item = N>>(successors: impl Fn(N) -> I, waiting: &[N]) -> Cycle<N> {
    let mut previous = vec![0; waiting.len()];
    let mut at = 0;
    for index in (0..waiting.len()).rev().filter(|&index| waiting[index].get() > 0) {
        successors(N::new(index)).for_each(|next| previous[next.get()] = index);
        at = index;
    }
    let mut seen = vec![false; waiting.len()];
    while !std::mem::replace(&mut seen[at], true) {
        at = previous[at];
    }
    let walk = std::iter::successors(Some(at), |&index| Some(previous[index]).filter(|&before| before != at));
    let mut members: Vec<N> = walk.map(N::new).collect();
    members.reverse();
    let lowest = (0..members.len()).min_by_key(|&place| members[place]).unwrap_or(0);
    members.rotate_left(lowest);
    Cycle { members }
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
    Ok(sort_listed(node_count, edges, priority))
}

/// Of the ready nodes, the lowest index first. Every edge must lie within `0..node_count`.
pub(crate) fn sort_edges(node_count: usize, edges: &[(u32, u32)]) -> Result<Vec<u32>, Cycle> {
    if edges.iter().all(|(from, to)| from < to) {
        return Ok((0..node_count as u32).collect());
    }
    sort_listed(node_count, edges, |node| node)
}

fn sort_listed<P: Ord>(
    node_count: usize,
    edges: &[(u32, u32)],
    priority: impl FnMut(u32) -> P,
) -> Result<Vec<u32>, Cycle> {
    let successors = Lists::new(node_count, edges.iter().copied());
    let heads = edges.iter().map(|edge| edge.1);
    sort(node_count, 0..node_count as u32, heads, |node| successors[node].iter().copied(), priority)
}

pub(super) fn sort_dag<P: Ord>(dag: &Dag, mut priority: impl FnMut(Rank) -> P) -> Result<Vec<Rank>, Cycle> {
    let successors = |node| dag.successors(Rank(node)).map(|next| next.0);
    let heads = dag.problem.edges.iter().map(|(_, to)| to.0);
    let sorted =
        sort(dag.problem.nodes, dag.nodes().map(|node| node.0), heads, successors, |node| priority(Rank(node)))?;
    Ok(sorted.into_iter().map(Rank).collect())
}
