//! For each value, the nodes that read it and whether a block returns it.

use smallvec::SmallVec;

use crate::ir::{Graph, NodeId, ValueId};
use crate::table::Table;

pub(crate) struct Uses {
    readers: Table<ValueId, SmallVec<[NodeId; 2]>>,
    returned: Table<ValueId, bool>,
}

impl Uses {
    pub(crate) fn new(graph: &Graph) -> Self {
        let mut readers = Table::filled(SmallVec::<[NodeId; 2]>::new(), graph.values.len());
        let mut returned = Table::filled(false, graph.values.len());
        for (_, block) in graph.blocks.iter() {
            for &node in &block.sorted {
                for &input in &graph[node].inputs {
                    if readers[input].last() != Some(&node) {
                        readers[input].push(node);
                    }
                }
            }
            block.output_values().for_each(|output| returned[output] = true);
        }
        Self { readers, returned }
    }

    /// Each reader once, in its block's valid order. A node reads what its subgraphs capture.
    pub(crate) fn readers(&self, value: ValueId) -> &[NodeId] {
        &self.readers[value]
    }

    pub(crate) fn is_returned(&self, value: ValueId) -> bool {
        self.returned[value]
    }

    /// A value that an edit has added since is not.
    pub(crate) fn is_used(&self, value: ValueId) -> bool {
        self.readers.get(value).is_some_and(|readers| self.returned[value] || !readers.is_empty())
    }
}
