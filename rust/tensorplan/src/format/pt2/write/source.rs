//! The JSON of the source's graphs, by the blocks, nodes and values that the reader made of it.

use rustc_hash::FxHashMap;
use serde_json::value::RawValue;

use super::json::Object;
use crate::error::Result;
use crate::ir::{Arg, BlockId, Graph, NodeId, ValueId};

pub(super) const TENSORS: &str = "tensor_values";
pub(super) const INTS: &str = "sym_int_values";
pub(super) const BOOLS: &str = "sym_bool_values";
pub(super) const FLOATS: &str = "sym_float_values";
pub(super) const OBJECTS: &str = "custom_obj_values";
/// The tables in which a graph describes its values.
pub(super) const TABLES: [&str; 5] = [TENSORS, INTS, BOOLS, FLOATS, OBJECTS];

#[derive(Default)]
pub(super) struct Source<'a> {
    pub nodes: FxHashMap<NodeId, &'a RawValue>,
    /// Each with the name of its table.
    pub records: FxHashMap<ValueId, (&'static str, &'a RawValue)>,
}

impl<'a> Source<'a> {
    /// Adds a block of the graph as the file gave it, with those inside it.
    pub(super) fn add(&mut self, graph: &Graph, block: BlockId, json: &Object<'a>) -> Result<()> {
        for table in TABLES {
            let records = json.object(table)?;
            self.records
                .extend(records.fields().filter_map(|(name, raw)| Some((graph[block].find(name)?, (table, raw)))));
        }
        for (&node, raw) in graph[block].nodes.iter().zip(json.list("nodes")?) {
            self.nodes.insert(node, raw);
            if graph[node].subgraphs.is_empty() {
                continue;
            }
            for (given, input) in graph[node].arguments.iter().zip(Object::of(Some(raw))?.list("inputs")?) {
                if let Arg::Graph(inner) = given.arg {
                    self.add(
                        graph,
                        inner,
                        &Object::of(Some(input))?.object("arg")?.object("as_graph")?.object("graph")?,
                    )?;
                }
            }
        }
        Ok(())
    }
}
