//! What the peak of a plan is made of: the buffers that are live at its fullest step, by module and by operator.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::{BlockPlan, Buffer};
use crate::error::{Result, err};
use crate::ir::{Graph, NodeId};

/// The fullest step of a plan's top level. Each grouping adds up to `bytes`, and starts with its largest group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Peak {
    /// The first step at which the most is live.
    pub step: usize,
    /// The bytes that are live there.
    pub bytes: u64,
    /// The indices of the live buffers, largest first.
    pub buffers: Vec<usize>,
    /// The bytes that each module made. Numbered siblings are one group, as `layers.*.mlp`, if several have a share.
    /// What no module made is under the empty name.
    pub by_module: Vec<(String, u64)>,
    /// The bytes that each operator made. Inputs in the arena are under the empty name.
    pub by_operator: Vec<(String, u64)>,
}

impl Peak {
    /// None if nothing is ever live.
    pub(crate) fn of(graph: &Graph, plan: &BlockPlan) -> Result<Option<Self>> {
        let fullest = plan.live_bytes().into_iter().enumerate().min_by_key(|&(_, bytes)| Reverse(bytes));
        let Some((step, bytes)) = fullest.filter(|&(_, bytes)| bytes > 0) else { return Ok(None) };
        let items = plan.items();
        let is_live = |&index: &usize| (items[index].lower..items[index].upper).contains(&(step as i64));
        let mut buffers: Vec<usize> = (0..items.len()).filter(is_live).collect();
        buffers.sort_by_key(|&index| Reverse(items[index].size));

        let mut modules = Vec::new();
        let mut operators = Vec::new();
        for buffer in buffers.iter().map(|&index| &plan.buffers()[index]) {
            let node = maker(graph, buffer)?;
            let module = node.map(|node| graph[node].provenance().module_path().to_string());
            modules.push((module.unwrap_or_default(), buffer.bytes));
            operators.push((node.map(|node| graph.op(node).to_string()).unwrap_or_default(), buffer.bytes));
        }
        let by_module = totals(fold_siblings(totals(modules)));
        Ok(Some(Self { step, bytes, buffers, by_module, by_operator: totals(operators) }))
    }
}

/// The node whose result or scratch a buffer is. An input has none.
fn maker(graph: &Graph, buffer: &Buffer) -> Result<Option<NodeId>> {
    let root = graph.root();
    let found = match (buffer.values.first(), buffer.node) {
        (Some(name), _) => root.find(name).map(|value| graph[value].producer()),
        (None, position) => position.and_then(|position| root.nodes().get(position as usize)).map(|&node| Some(node)),
    };
    found.ok_or_else(|| err!(Plan, "the plan is not for this model: it has a buffer that no node or input makes"))
}

/// The sum for each name, largest first.
fn totals(shares: Vec<(String, u64)>) -> Vec<(String, u64)> {
    let mut sums = IndexMap::<String, u64>::new();
    for (name, bytes) in shares {
        let sum = sums.entry(name).or_default();
        *sum = sum.saturating_add(bytes);
    }
    sums.sort_by_cached_key(|_, &bytes| Reverse(bytes));
    sums.into_iter().collect()
}

/// Gives modules whose paths differ only in their numbers one name, with `*` for the numbers that differ.
fn fold_siblings(modules: Vec<(String, u64)>) -> Vec<(String, u64)> {
    let stem = |part: &str| part.trim_end_matches(|c: char| c.is_ascii_digit()).to_string();
    let mut groups = IndexMap::<Vec<String>, (Vec<String>, u64)>::new();
    for (path, bytes) in &modules {
        let parts = || path.split('.');
        let (name, sum) =
            groups.entry(parts().map(stem).collect()).or_insert_with(|| (parts().map(Into::into).collect(), 0));
        for (kept, part) in name.iter_mut().zip(parts()).filter(|(kept, part)| kept != part) {
            *kept = stem(part) + "*";
        }
        *sum = sum.saturating_add(*bytes);
    }
    groups.into_values().map(|(name, bytes)| (name.join("."), bytes)).collect()
}

#[cfg(test)]
mod tests {
    use super::fold_siblings;

    #[test]
    fn only_the_numbers_that_differ_are_folded() {
        let paths = ["layer1.0.conv1", "layer2.0.conv1", "blocks.3.mlp", "", "heads.0", "heads.11"];
        let folded = fold_siblings(paths.map(|path| (path.to_string(), 8)).into());
        let expected = [("layer*.0.conv1", 16), ("blocks.3.mlp", 8), ("", 8), ("heads.*", 16)];
        assert_eq!(folded, expected.map(|(name, bytes)| (name.to_string(), bytes)));
    }
}
