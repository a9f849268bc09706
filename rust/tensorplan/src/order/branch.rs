//! Repair along minimum cuts, made exact by branching.
//!
//! Lowering a step to its cut can only raise the steps of nodes that are not ordered against it. When it lifts one to
//! the peak, either node may go first: each way adds an edge, which raises cuts. If every branch meets a cut at the
//! peak, no order is lower.

use petgraph::graph::EdgeIndex;

use super::bound::Cutter;
use super::budget::Budget;
use super::dag::Dag;
use super::problem::{Rank, lifetimes, steps_of};
use crate::error::Result;

struct Branch {
    /// How many edges the graph had where this branch forked.
    edge_count: usize,
    /// The edge that it adds, and the end of it to repair first. `order` need not follow that edge.
    fork: Option<((Rank, Rank), Rank)>,
    order: Vec<Rank>,
}

/// Tells `found` of orders with ever lower peaks, and keeps the budget's peak and bound up to date.
pub(super) fn repair(
    dag: &Dag,
    order: Vec<Rank>,
    budget: &mut Budget,
    mut found: impl FnMut(Vec<Rank>, &mut Budget) -> Result<()>,
) -> Result<()> {
    let mut graph = dag.graph.clone();
    let mut open = vec![Branch { edge_count: graph.edge_count(), fork: None, order }];
    while let Some(Branch { edge_count, fork, mut order }) = open.pop() {
        for edge in (edge_count..graph.edge_count()).rev() {
            graph.remove_edge(EdgeIndex::new(edge));
        }
        graph.extend_with_edges(fork.map(|((from, to), _)| (from.0, to.0)));
        let cutter = Cutter { graph: &graph, ..Cutter::new(dag) };
        let mut forced = fork.map(|(_, node)| node);
        let mut live = lifetimes(dag.problem, &order).live;
        loop {
            if budget.is_optimal() || budget.is_spent() {
                return Ok(());
            }
            let steps = steps_of(&order);
            let highest = live.iter().max();
            let is_forced = forced.is_some();
            let step = forced.take().map(|node| steps[node].index());
            let step = step.or_else(|| live.iter().position(|bytes| Some(bytes) == highest)).unwrap_or(0);
            let node = order[step];
            budget.spend(order.len())?;
            let cut = cutter.at(node, budget.peak, budget)?;
            if fork.is_none() {
                budget.bound = budget.bound.max(cut.bytes);
            }
            if cut.bytes >= budget.peak {
                break;
            }
            let Some(repaired) = cut.reorder(&order, step) else { return Ok(()) };
            let before = std::mem::replace(&mut live, lifetimes(dag.problem, &repaired).live);
            order = repaired;
            budget.spend(dag.size())?;
            let at_peak = |live: &[u64]| live.iter().filter(|&&bytes| bytes >= budget.peak).count();
            let was_high = at_peak(&before);
            let is_high = at_peak(&live);
            if is_high == 0 {
                found(order.clone(), budget)?;
                continue;
            }
            let lifted = order.iter().zip(&live).filter(|&(&other, &bytes)| {
                bytes >= budget.peak && bytes > before[steps[other].index()] && cut.is_unordered(other)
            });
            if let Some((&rival, _)) = lifted.max_by_key(|&(_, &bytes)| bytes) {
                let edge_count = graph.edge_count();
                let branch = |edge| Branch { edge_count, fork: Some((edge, rival)), order: order.clone() };
                open.extend([(rival, node), (node, rival)].map(branch));
                break;
            }
            // A choice among several donors can escape the rule above. Stop rather than go round in circles.
            if is_high >= was_high && !is_forced {
                return Ok(());
            }
        }
    }
    budget.bound = budget.peak;
    Ok(())
}
