//! PyTorch turns the names of a graph's values, nodes and subgraphs into Python variables, so within one graph they must
//! all differ and be identifiers.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::format::Writing;
use crate::format::names::UniqueNames;
use crate::ir::{BlockId, ValueId};

/// Python's keywords, and the globals that the generated code relies on.
const RESERVED: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield \
    self torch pytree fx_pytree device inf nan";

pub(super) struct Names {
    values: FxHashMap<ValueId, Arc<str>>,
    taken: UniqueNames,
}

fn identifier(text: &str) -> String {
    let name = text.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let is_usable = name.starts_with(|c: char| !c.is_ascii_digit()) && !RESERVED.split(' ').any(|word| word == name);
    if is_usable { name } else { format!("_{name}") }
}

impl Names {
    /// A value keeps its name if the file gave it that, or if PyTorch can use it.
    pub(super) fn of(model: &Writing, block: BlockId) -> Self {
        let graph = model.graph;
        let values = &graph[block].values;
        let taken = values.iter().map(|&value| graph[value].name()).collect();
        let mut names = Self { values: FxHashMap::default(), taken };
        for &value in values {
            let name = &graph[value].name;
            let is_own = model.origin(value).is_some_and(|(_, original)| original.name == *name);
            let name = if is_own || identifier(name) == **name { name.clone() } else { names.unique(name) };
            names.values.insert(value, name);
        }
        names
    }

    /// The name of a value of this block.
    pub(super) fn get(&self, value: ValueId) -> Option<&str> {
        self.values.get(&value).map(|name| &**name)
    }

    /// A name like `stem` that nothing in the block has.
    pub(super) fn unique(&mut self, stem: &str) -> Arc<str> {
        self.taken.take(&identifier(stem)).into()
    }
}
