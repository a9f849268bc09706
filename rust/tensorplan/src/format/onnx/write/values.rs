//! What a graph says of its values: inputs, outputs, initializers and `value_info`. An edited graph keeps the file's
//! word on a value for as long as the analysis bears it out, and says no more of a new value than ONNX demands.

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Writer;
use super::source::Mentions;
use super::tag;
use super::types::{Types, is_optional, named};
use super::wire::{self, Message, all, one};
use crate::error::Result;
use crate::format::Changes;
use crate::format::onnx::proto::{self, decode};
use crate::ir::{BlockId, DType, Fact, NodeId, ValueId};
use crate::sym::Expr;

/// The `ValueInfoProto`s of a graph.
pub(super) struct Declarations {
    pub inputs: Vec<Bytes>,
    pub outputs: Vec<Bytes>,
    pub value_info: Vec<Bytes>,
}

impl Declarations {
    pub(super) fn of(graph: &Bytes) -> Result<Self> {
        Ok(Self {
            inputs: wire::contents(graph, tag::GRAPH_INPUT)?,
            outputs: wire::contents(graph, tag::GRAPH_OUTPUT)?,
            value_info: wire::contents(graph, tag::GRAPH_VALUE_INFO)?,
        })
    }

    pub(super) fn fields(&self) -> [(u32, Message); 3] {
        [
            all(tag::GRAPH_INPUT, &self.inputs),
            all(tag::GRAPH_OUTPUT, &self.outputs),
            all(tag::GRAPH_VALUE_INFO, &self.value_info),
        ]
    }
}

impl Writer<'_> {
    fn mentions(&self, value: ValueId) -> Option<&Mentions> {
        self.source.mentions.get(&self.model.origin(value)?.0)
    }

    /// The weights that a block brings.
    fn weights(&self, block: BlockId) -> Vec<ValueId> {
        let graph = self.model.graph;
        let given = graph[block].input_values().chain(graph[block].constants.iter().copied());
        given.filter(|&value| graph[value].weight.is_some()).collect()
    }

    /// The fields of a graph that hold its initializers.
    pub(super) fn initializers(&mut self, block: BlockId) -> Result<[(u32, Message); 2]> {
        let mut dense = Vec::new();
        let mut sparse = Vec::new();
        for id in self.weights(block) {
            let value = &self.model.graph[id];
            let unchanged = self.model.origin(id).filter(|_| self.model.keeps_weight(id));
            let name = Some(value.name());
            let written = match (unchanged.and_then(|(origin, _)| self.source.mentions.get(&origin)), &value.weight) {
                (Some(Mentions { initializer: Some(message), .. }), _) => {
                    self.data.copy_tensor(message, name).map(|tensor| dense.push(tensor))
                }
                (Some(Mentions { sparse_initializer: Some(message), .. }), _) => {
                    let part = |field, tensor: &Bytes| match field {
                        tag::SPARSE_VALUES => self.data.copy_tensor(tensor, name).map(Some),
                        tag::SPARSE_INDICES => self.data.copy_tensor(tensor, None).map(Some),
                        _ => Ok(None),
                    };
                    wire::edit(message, part).map(|tensor| sparse.push(tensor))
                }
                (_, Some(tensor)) => self.data.new_tensor(tensor, name).map(|tensor| dense.push(tensor)),
                (_, None) => Ok(()),
            };
            written.map_err(|error| error.at_value(value.name()))?;
        }
        Ok([all(tag::GRAPH_INITIALIZER, dense), all(tag::GRAPH_SPARSE_INITIALIZER, sparse)])
    }

    /// The declarations of an edited block, whose outputs go by these names. `owner` is the node that runs it.
    pub(super) fn declarations(
        &self,
        changes: &Changes,
        block: BlockId,
        output_names: &[String],
        owner: Option<NodeId>,
    ) -> Result<Declarations> {
        let is_body_of = |op: &str| owner.is_some_and(|owner| self.model.graph.op(owner).is_called(op));
        let outputs = self.model.graph[block].output_values().zip(output_names).map(|(value, name)| {
            let info = self.mentions(value).and_then(Mentions::any_type);
            // ONNX Runtime runs no scan whose body does not state the rank of each output.
            let found = &changes.facts[value];
            let rank = found.rank().filter(|_| is_body_of("Scan"));
            let ranked = rank.map(|rank| Fact::tensor(found.dtype, vec![Expr::UNKNOWN; rank]));
            match block == BlockId::ROOT {
                true => self.model_output(changes, value, info),
                false => self.passed(changes, value, info, ranked.as_ref()),
            }
            .and_then(|info| named(&info, name))
        });
        Ok(Declarations {
            inputs: self.inputs(changes, block, is_body_of("Loop"))?,
            outputs: outputs.collect::<Result<_>>()?,
            value_info: self.value_info(changes, block)?,
        })
    }

    fn inputs(&self, changes: &Changes, block: BlockId, is_loop_body: bool) -> Result<Vec<Bytes>> {
        let graph = self.model.graph;
        // ONNX Runtime takes the rank of a loop's count and condition from their types.
        let of_loop = [DType::Int64, DType::Bool].map(|dtype| Fact::tensor(dtype, [0; 0]));
        let mut inputs = Vec::new();
        for (position, value) in graph[block].input_values().filter(|&value| graph[value].weight.is_none()).enumerate()
        {
            let (place, info) =
                self.mentions(value).and_then(|found| found.input.as_ref()).map(|(a, b)| (*a, b)).unzip();
            let info = match changes.inputs.get(&value) {
                Some(fact) => self.model_input(changes, fact, info)?,
                None => self.passed(changes, value, info, of_loop.get(position).filter(|_| is_loop_body))?,
            };
            inputs.push((place.unwrap_or(usize::MAX), named(&info, graph[value].name())?));
        }
        let in_file_order = inputs.is_sorted_by_key(|(place, _)| *place);
        for value in self.weights(block) {
            let name = graph[value].name();
            if let Some((place, info)) = self.mentions(value).and_then(|found| found.input.as_ref()) {
                inputs.push((*place, named(info, name)?));
            } else if self.lists_initializers && block == BlockId::ROOT {
                inputs.push((usize::MAX, self.typed(changes, value, None, &changes.facts[value])?));
            }
        }
        if in_file_order {
            inputs.sort_by_key(|(place, _)| *place);
        }
        Ok(inputs.into_iter().map(|(_, info)| info).collect())
    }

    fn model_input(&self, changes: &Changes, fact: &Fact, info: Option<&Bytes>) -> Result<Bytes> {
        if let Some(info) = info.filter(|_| changes.same_sizes) {
            return Ok(info.clone());
        }
        // ONNX has no guards, but an equality between dims can show in their names.
        let solved = |dim: &Expr| Some(changes.solve(dim)).filter(|dim| dim.as_int().is_none()).unwrap_or(dim.clone());
        let types = Types { symbols: &changes.symbols, keeps_unknown: true };
        types.apply(info.unwrap_or(&Bytes::new()), &fact.map(&mut { solved }), false)
    }

    fn model_output(&self, changes: &Changes, value: ValueId, info: Option<&Bytes>) -> Result<Bytes> {
        let has_shape = self.model.graph[value].declared.as_ref().is_some_and(|declared| declared.rank().is_some());
        match self.annotation(changes, value, info)? {
            Some(info) if changes.same_sizes && has_shape => Ok(info),
            _ => self.typed(changes, value, info, &changes.facts[value]),
        }
    }

    /// An input or output of a subgraph. Its node gives it a shape, which may differ from run to run, so without a
    /// declared one it has just its dtype, or else the type that is `fixed` for it.
    fn passed(&self, changes: &Changes, value: ValueId, info: Option<&Bytes>, fixed: Option<&Fact>) -> Result<Bytes> {
        let has_shape = self.model.graph[value].declared.as_ref().is_some_and(|declared| declared.rank().is_some());
        if let Some(info) = self.annotation(changes, value, info)?.filter(|_| has_shape || fixed.is_none()) {
            return Ok(info);
        }
        let found = &changes.facts[value];
        let shapeless = Fact { kind: found.kind, ..Fact::unranked(found.dtype) };
        self.typed(changes, value, info, fixed.unwrap_or(&shapeless))
    }

    pub(super) fn value_info(&self, changes: &Changes, block: BlockId) -> Result<Vec<Bytes>> {
        let graph = self.model.graph;
        let outputs: FxHashSet<_> = graph[block].output_values().collect();
        let mut all = Vec::new();
        for &value in &graph[block].values {
            let mentions = self.mentions(value);
            let own = mentions.and_then(|found| found.value_info.as_ref());
            if own.is_some() || (graph[value].producer.is_some() && !outputs.contains(&value)) {
                all.extend(self.annotation(changes, value, own.or(mentions.and_then(Mentions::any_type)))?);
            }
        }
        Ok(all)
    }

    /// What the file or the user says of a value, unless that is nothing or is stale.
    fn annotation(&self, changes: &Changes, id: ValueId, info: Option<&Bytes>) -> Result<Option<Bytes>> {
        let value = &self.model.graph[id];
        if changes.assumed.contains_key(&id) {
            return self.typed(changes, id, info, &changes.facts[id]).map(Some);
        }
        let Some(declared) = value.declared.as_deref().filter(|declared| changes.bears_out(id, declared)) else {
            return Ok(None);
        };
        match info.filter(|_| self.model.keeps_declaration(id) && changes.same_sizes) {
            Some(info) => named(info, value.name()).map(Some),
            None => self.typed(changes, id, info, &declared.map(&mut |dim| changes.solve(dim))).map(Some),
        }
    }

    fn typed(&self, changes: &Changes, value: ValueId, info: Option<&Bytes>, fact: &Fact) -> Result<Bytes> {
        let info = named(info.unwrap_or(&Bytes::new()), self.model.graph[value].name())?;
        // A runtime takes dims of one name to be equal, and a size from data has no name that lasts.
        let fact = fact.map(&mut |dim| if dim.is_data_dependent() { Expr::UNKNOWN } else { dim.clone() });
        Types { symbols: &changes.symbols, keeps_unknown: false }.apply(&info, &fact, self.is_optional(value)?)
    }

    /// Whether a value is an optional, as far as its declaration or the nodes that pass it on tell.
    fn is_optional(&self, mut value: ValueId) -> Result<bool> {
        let graph = self.model.graph;
        loop {
            if let Some(info) = self.mentions(value).and_then(Mentions::any_type) {
                return is_optional(info);
            }
            let Some(node) = graph[value].producer else { return Ok(false) };
            let passed_on = match &*graph.op(node).name {
                "Optional" => return Ok(true),
                _ if !self.has_optionals => None,
                "Identity" => graph[node].inputs.first().copied(),
                // Counted from the end, since a loop's body gives its condition first.
                _ => graph[node].subgraphs.first().and_then(|&block| {
                    let place = graph[node].outputs.iter().rev().position(|output| *output == Some(value))?;
                    graph[block].outputs.iter().rev().nth(place)?.as_value()
                }),
            };
            let Some(passed_on) = passed_on else { return Ok(false) };
            value = passed_on;
        }
    }

    /// Sets the types of top-level values to `facts`. An input that is among them gets names for its unnamed dims,
    /// since the other shapes refer to those.
    pub(super) fn fill_in(
        &self,
        all: &mut Declarations,
        facts: &FxHashMap<ValueId, &Fact>,
        types: &Types,
    ) -> Result<()> {
        let graph = self.model.graph;
        // The declared type of an initializer also holds for what a caller passes in its place.
        let fact = |value: ValueId| facts.get(&value).filter(|_| graph[value].weight.is_none());
        let mut declared = FxHashSet::default();
        for info in all.inputs.iter_mut().chain(&mut all.outputs).chain(&mut all.value_info) {
            let name = decode::<proto::ValueInfo>(info)?.name;
            let value = str::from_utf8(&name).ok().and_then(|name| graph.root().find(name));
            declared.extend(value);
            if let Some(fact) = value.and_then(fact) {
                *info = types.apply(info, fact, false)?;
            }
        }
        let results = self.model.order(BlockId::ROOT).iter().flat_map(|&node| graph[node].results());
        for value in results.filter(|value| !declared.contains(value)) {
            let Some(fact) = fact(value) else { continue };
            let bare = Bytes::from(one(tag::INFO_NAME, graph[value].name()).1);
            let info = types.apply(&bare, fact, self.is_optional(value)?)?;
            all.value_info.extend((info != bare).then_some(info));
        }
        Ok(())
    }
}
