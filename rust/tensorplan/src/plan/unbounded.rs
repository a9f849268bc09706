//! What an incomplete plan lacks: the sizes to bound, each with the node that makes it.

use indexmap::IndexMap;

use crate::ir::{NodeId, ValueId};
use crate::shapes::Analysis;

/// Names that the user can bound so that all of `unbounded` get a buffer. A value that has no data-dependent size to
/// blame, such as a tensor of strings, stands for itself.
pub(super) fn needs_bounds(analysis: &Analysis, unbounded: &[ValueId]) -> Vec<(String, NodeId)> {
    let mut needed = IndexMap::new();
    for &value in unbounded {
        let Some(node) = analysis.graph[value].producer else { continue };
        let numel = analysis.facts[value].numel();
        let open: Vec<_> = (numel.symbols().into_iter())
            .filter(|symbol| symbol.is_data_dependent() && !analysis.at_most(&(*symbol).into()).is_known())
            .map(|symbol| symbol.name())
            .collect();
        for name in if open.is_empty() { vec![analysis.graph[value].name()] } else { open } {
            needed.entry(name.to_string()).or_insert(node);
        }
    }
    needed.into_iter().collect()
}
