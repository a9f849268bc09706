//! What an incomplete plan lacks: the sizes to bound, each with the node that makes it.

use super::document::ByName;
use crate::error::listing;
use crate::ir::ValueId;
use crate::shapes::Analysis;

/// The fewest names that the user can bound so that all of `unbounded` get a buffer. A value that no data-dependent size
/// accounts for, such as a tensor of strings, stands for itself.
pub(super) fn sizes_to_bound(analysis: &Analysis, unbounded: &[ValueId]) -> ByName<String> {
    if unbounded.is_empty() {
        return ByName::default();
    }
    let facts: Vec<_> = unbounded.iter().map(|&value| &*analysis.facts[value]).collect();
    let (sizes, unhelped) = analysis.data_sizes.to_bound(&facts);
    let values = unhelped.into_iter().map(|place| &analysis.graph[unbounded[place]]);
    let values = values.filter_map(|value| Some((value.name(), value.producer?)));
    sizes
        .into_iter()
        .chain(values)
        .map(|(name, node)| (name.into(), analysis.graph.describe(node).to_string()))
        .collect()
}

pub(super) fn warning(analysis: &Analysis, unbounded: &[ValueId], made_by: &ByName<String>) -> Option<String> {
    let is_packed = |&value: &ValueId| {
        let fact = &analysis.facts[value];
        !fact.sparse && fact.dtype.is_none_or(|dtype| dtype.bits() > 0)
    };
    let why = match unbounded.iter().any(is_packed) {
        true => "for want of a bound on",
        false => "as no shape gives the bytes of strings or sparse tensors:",
    };
    let names = listing(made_by.iter().map(|(size, node)| format!("{size} from {node}")));
    let count = unbounded.len();
    (!made_by.is_empty())
        .then(|| format!("the plan is incomplete: the arena leaves out {count} of the tensors, {why} {names}"))
}
