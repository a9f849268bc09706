//! What an incomplete plan lacks: the sizes to bound, each with the node that makes it.

use crate::ir::{NodeId, ValueId};
use crate::shapes::Analysis;

/// The fewest names that the user can bound so that all of `unbounded` get a buffer. A value that no data-dependent size
/// accounts for, such as a tensor of strings, stands for itself.
pub(super) fn needs_bounds(analysis: &Analysis, unbounded: &[ValueId]) -> Vec<(String, NodeId)> {
    if unbounded.is_empty() {
        return Vec::new();
    }
    let facts: Vec<_> = unbounded.iter().map(|&value| &*analysis.facts[value]).collect();
    let (sizes, unhelped) = analysis.data_sizes.to_bound(&facts);
    let values = unhelped.into_iter().map(|place| &analysis.graph[unbounded[place]]);
    let values = values.filter_map(|value| Some((value.name(), value.producer?)));
    sizes.into_iter().chain(values).map(|(name, node)| (name.into(), node)).collect()
}
