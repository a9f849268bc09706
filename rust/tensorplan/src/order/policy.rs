//! The ways to choose an order, and those of them that take a single pass.

use std::cmp::Reverse;
use std::str::FromStr;

use super::dag::Dag;
use super::lists::Lists;
use super::problem::Rank;
use super::sort::sort_dag;
use crate::error::{Error, Result, bail, ensure, err, listing};
use crate::table::Table;

/// How to choose among the valid orders of a graph.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Policy {
    /// The order in the file.
    File,
    /// From the outputs and then every other sink, with the deeper of a node's inputs first.
    DepthFirst,
    /// Nodes without predecessors in their order, and then always the ready node with the largest output.
    LargestFirst,
    /// The lowest peak that a search finds. It is the file's order unless another is strictly better.
    #[default]
    Memory,
    /// One number per node. The ready node with the smallest goes next, with ties as in [`toposort`](super::toposort).
    Priority(Vec<f64>),
}

impl Policy {
    /// The name that [`FromStr`] reads, or `"priority"`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::File => "file",
            Self::DepthFirst => "depth_first",
            Self::LargestFirst => "largest_first",
            Self::Memory => "memory",
            Self::Priority(_) => "priority",
        }
    }
}

impl FromStr for Policy {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let named = [Self::Memory, Self::File, Self::DepthFirst, Self::LargestFirst];
        let unknown =
            || err!(Usage, "no order is called {name:?}; there are {}", listing(named.iter().map(Self::name)));
        named.iter().find(|policy| policy.name() == name).cloned().ok_or_else(unknown)
    }
}

pub(super) fn depth_first(dag: &Dag) -> Vec<Rank> {
    let count = dag.problem.nodes;
    let mut depths = Table::filled(0_u32, count);
    for node in dag.nodes() {
        depths[node] = dag.predecessors(node).map(|input| depths[input] + 1).max().unwrap_or(0);
    }
    let mut deepest_first = dag.problem.file_order();
    deepest_first.sort_by_key(|&node| Reverse(depths[node]));
    let edges = deepest_first.iter().flat_map(|&input| dag.successors(input).map(move |node| (node, input)));
    let inputs = Lists::new(count, edges);

    let outputs = dag.buffers().filter(|buffer| buffer.output).filter_map(|buffer| buffer.producer);
    let sinks = dag.nodes().filter(|&node| dag.successors(node).next().is_none());
    let mut order = Vec::with_capacity(count);
    let mut seen = Table::filled(false, count);
    let mut stack = Vec::new();
    for root in outputs.chain(sinks) {
        if !std::mem::replace(&mut seen[root], true) {
            stack.push((root, inputs[root].iter()));
        }
        while let Some((node, untried)) = stack.last_mut() {
            if let Some(&input) = untried.find(|&&input| !std::mem::replace(&mut seen[input], true)) {
                stack.push((input, inputs[input].iter()));
            } else {
                order.push(*node);
                stack.pop();
            }
        }
    }
    order
}

pub(super) fn largest_first(dag: &Dag) -> Result<Vec<Rank>> {
    // Sources have no priority, which sorts first.
    Ok(sort_dag(dag, |node| dag.predecessors(node).next().map(|_| Reverse(dag.made_bytes(node))))?)
}

pub(crate) fn check_priorities(priorities: &[f64], count: usize) -> Result<()> {
    let given = priorities.len();
    ensure!(given == count, Usage, "there are {given} priorities for {count} nodes");
    if let Some(node) = priorities.iter().position(|priority| priority.is_nan()) {
        bail!(Usage, "the priority of node {node} is NaN");
    }
    Ok(())
}

pub(super) fn by_priority(dag: &Dag, priorities: &[f64]) -> Result<Vec<Rank>> {
    check_priorities(priorities, dag.problem.nodes)?;
    Ok(sort_dag(dag, |node| {
        // An integer that orders as the float does. Adding zero makes the two zeros equal.
        let bits = (priorities[node.index()] + 0.0).to_bits().cast_signed();
        if bits < 0 { bits ^ i64::MAX } else { bits }
    })?)
}
