//! The top-level subgraph written anew, in a given order and perhaps with an offline plan. Tensors and operators that no
//! edit has touched are the old file's own tables, and in a model without edits every tensor keeps its index.

use std::ops::Range;

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::encode::{Encoder, Field, Link, refuse_later_fields};
use super::file::{OperatorDef, Subgraph, TensorDef};
use super::schema::{
    self, Kind, buffer, code, metadata, model, operator, quantization, signature, subgraph, tensor, tensor_map,
};
use super::table::Table;
use super::{Quantization, Source};
use crate::error::{Result, ensure, err};
use crate::format::Writing;
use crate::ir::{Arg, Argument, BlockId, Graph, NodeId, OpName, ValueId};

/// One tensor of the subgraph to be written.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Entry {
    Value(ValueId),
    /// One of the old subgraph that is no value, such as an operator's intermediate.
    Other(usize),
}

pub(super) struct Writer<'a> {
    writing: &'a Writing<'a>,
    source: &'a Source,
    original: &'a Graph,
    old: &'a Subgraph,
    /// In the order of their new indices, each with its old one.
    entries: IndexMap<Entry, Option<usize>>,
}

/// The vectors of the model's table that grow.
struct Parts {
    encoder: Encoder,
    buffers: Vec<Link>,
    codes: Vec<Link>,
    code_of: FxHashMap<OpName, usize>,
}

impl Parts {
    fn buffer(&mut self, bytes: &[u8]) -> Result<Field> {
        let data = if bytes.is_empty() { Field::Absent } else { Field::Offset(self.encoder.data(bytes)?) };
        self.buffers.push(self.encoder.table(&[(buffer::DATA, data)])?);
        Ok(Field::index(self.buffers.len() - 1))
    }

    fn code(&mut self, op: &OpName) -> Result<Field> {
        if !self.code_of.contains_key(op) {
            let number = schema::builtin_code(&op.name).filter(|_| op.domain.is_empty());
            let number = number.ok_or_else(|| err!(Unsupported, "{op} is no builtin operator of TFLite"))?;
            let fields =
                [(code::BUILTIN, Field::Word(number as u32)), (code::OLD_BUILTIN, Field::Byte(number.min(127) as u8))];
            self.code_of.insert(op.clone(), self.codes.len());
            self.codes.push(self.encoder.table(&fields)?);
        }
        Ok(Field::index(self.code_of[op]))
    }
}

impl<'a> Writer<'a> {
    pub(super) fn new(writing: &'a Writing, source: &'a Source) -> Result<Self> {
        let file = &source.file;
        ensure!(
            !file.has_appended_data,
            Unsupported,
            "the model keeps data after its flatbuffer, so it cannot be changed"
        );
        let original = writing.original.ok_or_else(|| err!(Unsupported, "the model has no TFLite file"))?;
        let old = &file.subgraphs[source.root];
        let mut writer = Self { writing, source, original, old, entries: IndexMap::new() };
        let graph = writing.graph;
        let root = graph.root();
        let values = root.values.iter().map(|&value| (Entry::Value(value), writer.old_index(value)));
        let mut entries: Vec<_> = if writing.changes.is_none() {
            let mut all: Vec<_> = (0..old.tensors.len()).map(|index| (Entry::Other(index), Some(index))).collect();
            values.for_each(|entry| entry.1.into_iter().for_each(|index| all[index] = entry));
            all
        } else {
            ensure!(
                file.metadata(schema::COMPRESSION).is_none(),
                Unsupported,
                "a compressed model cannot be saved with edits"
            );
            let operands = root.nodes.iter().flat_map(|&node| operands(graph, node)).flatten();
            let used: FxHashSet<_> = operands.chain(root.output_values()).map(Entry::Value).collect();
            let is_needed = |entry: &Entry| matches!(*entry, Entry::Value(value) if graph[value].weight.is_none());
            let inner =
                root.nodes.iter().filter_map(|&node| writer.old_operator(node)).flat_map(|old| &old.intermediates);
            let inner = inner.map(|&index| (Entry::Other(index), Some(index)));
            values.filter(|(entry, _)| is_needed(entry) || used.contains(entry)).chain(inner).collect()
        };
        entries.sort_by_key(|entry| entry.1.unwrap_or(usize::MAX));
        writer.entries = entries.into_iter().collect();
        Ok(writer)
    }

    /// The value at each index of the subgraph.
    pub(super) fn values(&self) -> impl Iterator<Item = Option<ValueId>> {
        self.entries.keys().map(|entry| if let Entry::Value(value) = entry { Some(*value) } else { None })
    }

    fn old_index(&self, value: ValueId) -> Option<usize> {
        let &(subgraph, index) = self.source.tensors.get(&self.writing.graph[value].origin?)?;
        (subgraph == self.source.root).then_some(index)
    }

    fn old_operator(&self, node: NodeId) -> Option<&'a OperatorDef> {
        let &(subgraph, position) = self.source.operators.get(self.writing.graph[node].origin?.index())?;
        self.old.operators.get(position).filter(|_| subgraph == self.source.root)
    }

    fn indices(&self, entries: impl Iterator<Item = Option<Entry>>) -> Vec<i32> {
        entries
            .map(|entry| entry.and_then(|entry| self.entries.get_index_of(&entry)).map_or(-1, |index| index as i32))
            .collect()
    }

    fn indices_of(&self, values: impl Iterator<Item = Option<ValueId>>) -> Vec<i32> {
        self.indices(values.map(|value| value.map(Entry::Value)))
    }

    /// The whole file, with the nodes in `order`. `offsets` has an entry for each tensor of each subgraph.
    pub(super) fn write(&self, order: &[NodeId], offsets: Option<&[i32]>) -> Result<Vec<u8>> {
        let file = &self.source.file;
        let old = Table::root(&file.bytes)?;
        let encoder = Encoder::over(&file.bytes)?;
        let mut parts = Parts {
            buffers: encoder.old_tables(old, model::BUFFERS)?,
            codes: encoder.old_tables(old, model::CODES)?,
            code_of: file.codes.iter().cloned().zip(0..).collect(),
            encoder,
        };
        if parts.buffers.is_empty() {
            parts.buffer(&[])?;
        }
        let mut subgraphs = parts.encoder.old_tables(old, model::SUBGRAPHS)?;
        subgraphs[self.source.root] = self.subgraph(&mut parts, order)?;
        let mut changes = vec![(model::SUBGRAPHS, parts.encoder.vector(&subgraphs)?)];
        if let Some(offsets) = offsets {
            let header = [1, subgraphs.len() as i32, offsets.len() as i32];
            let plan: Vec<u8> = header.iter().chain(offsets).flat_map(|word| word.to_le_bytes()).collect();
            let entry =
                [(metadata::BUFFER, parts.buffer(&plan)?), (metadata::NAME, parts.encoder.text(schema::OFFLINE_PLAN)?)];
            let mut entries = parts.encoder.old_tables(old, model::METADATA)?;
            entries.push(parts.encoder.table(&entry)?);
            changes.push((model::METADATA, parts.encoder.vector(&entries)?));
        }
        let Parts { mut encoder, buffers, codes, .. } = parts;
        if self.writing.changes.is_some() && !file.signatures.is_empty() {
            changes.push((model::SIGNATURES, self.signatures(&mut encoder)?));
        }
        changes.extend([(model::BUFFERS, encoder.vector(&buffers)?), (model::CODES, encoder.vector(&codes)?)]);
        let root = encoder.copy(Some(old), model::LAYOUT, &changes)?;
        Ok(encoder.finish(root))
    }

    fn subgraph(&self, parts: &mut Parts, order: &[NodeId]) -> Result<Link> {
        let graph = self.writing.graph;
        let is_edited = self.writing.changes.is_some();
        let mut operators = Vec::with_capacity(order.len());
        for &node in order {
            operators.push(match self.old_operator(node) {
                Some(old) if !is_edited => parts.encoder.old(old.position),
                old => self.operator(parts, node, old).map_err(|error| error.within(graph.describe(node)))?,
            });
        }
        let mut changes = vec![(subgraph::OPERATORS, parts.encoder.vector(&operators)?)];
        if is_edited {
            let mut tensors = Vec::with_capacity(self.entries.len());
            for (&entry, old) in &self.entries {
                tensors.push(match entry {
                    Entry::Other(index) => parts.encoder.old(self.old.tensors[index].position),
                    Entry::Value(value) => {
                        let old = old.map(|index| &self.old.tensors[index]);
                        self.tensor(parts, value, old).map_err(|error| error.at_value(graph[value].name()))?
                    }
                });
            }
            let [inputs, outputs] = self.interface().map(|side| self.indices_of(side.into_iter().map(Some)));
            changes.push((subgraph::TENSORS, parts.encoder.vector(&tensors)?));
            changes.push((subgraph::INPUTS, parts.encoder.vector(&inputs)?));
            changes.push((subgraph::OUTPUTS, parts.encoder.vector(&outputs)?));
        }
        parts.encoder.copy(Some(self.source.file.table(self.old.position)), subgraph::LAYOUT, &changes)
    }

    /// The caller's inputs, and the outputs.
    fn interface(&self) -> [Vec<ValueId>; 2] {
        let graph = self.writing.graph;
        [
            graph.root().input_values().filter(|&input| graph[input].weight.is_none()).collect(),
            graph.root().output_values().collect(),
        ]
    }

    /// An entry follows its tensor, or else its place among the inputs or outputs. One that has neither is dropped.
    fn signatures(&self, encoder: &mut Encoder) -> Result<Field> {
        let [inputs, outputs] = self.interface();
        let mut all = Vec::new();
        for old in &self.source.file.signatures {
            let mut changes = Vec::new();
            let sides = [
                (signature::INPUTS, &old.inputs, &self.old.inputs, &inputs),
                (signature::OUTPUTS, &old.outputs, &self.old.outputs, &outputs),
            ];
            for (slot, named, before, now) in sides.into_iter().filter(|_| old.subgraph == self.source.root) {
                let mut follower = FxHashMap::default();
                follower.extend(before.iter().copied().zip(now).filter(|_| before.len() == now.len()));
                follower.extend(now.iter().filter_map(|value| Some((self.old_index(*value)?, value))));
                let mut entries = Vec::new();
                for (name, index) in named {
                    let Some(index) =
                        follower.get(index).and_then(|&&value| self.entries.get_index_of(&Entry::Value(value)))
                    else {
                        continue;
                    };
                    let fields = [(tensor_map::NAME, encoder.text(name)?), (tensor_map::TENSOR, Field::index(index))];
                    entries.push(encoder.table(&fields)?);
                }
                changes.push((slot, encoder.vector(&entries)?));
            }
            all.push(encoder.copy(Some(self.source.file.table(old.position)), signature::LAYOUT, &changes)?);
        }
        encoder.vector(&all)
    }

    fn operator(&self, parts: &mut Parts, id: NodeId, old: Option<&OperatorDef>) -> Result<Link> {
        let graph = self.writing.graph;
        let node = &graph[id];
        let before = node.origin.filter(|_| old.is_some()).map(|origin| &self.original[origin]);
        let blocks = before.map_or(&[][..], |before| &before.subgraphs);
        let same_blocks = blocks.len() == node.subgraphs.len()
            && node.subgraphs.iter().zip(blocks).all(|(&now, &before)| self.is_unedited(now, before));
        ensure!(same_blocks, Unsupported, "edits in a TFLite model's subgraphs cannot be saved");
        let has_workspace = old.is_some_and(|old| old.outputs.len() != node.outputs.len());
        ensure!(
            !has_workspace,
            Unsupported,
            "it has working memory among its inputs, so the model cannot be saved with edits"
        );
        let table = old.map(|old| self.source.file.table(old.position));
        let mut changes = vec![
            (operator::INPUTS, parts.encoder.vector(&self.indices_of(operands(graph, id)))?),
            (operator::OUTPUTS, parts.encoder.vector(&self.indices_of(node.outputs.iter().copied()))?),
        ];
        match old {
            None => changes.push((operator::CODE, parts.code(graph.op(id))?)),
            Some(old) if old.intermediates.is_empty() => {}
            Some(old) => {
                let inner = self.indices(old.intermediates.iter().map(|&index| Some(Entry::Other(index))));
                changes.push((operator::INTERMEDIATES, parts.encoder.vector(&inner)?));
            }
        }
        let options = literals(&node.arguments);
        if options != before.map(|before| literals(&before.arguments)).unwrap_or_default() {
            let wanted =
                schema::options_of(graph.op(id)).ok_or_else(|| err!(Unsupported, "its options cannot be written"))?;
            if let Some(given) = table.map(|table| table.table(operator::OPTIONS)).transpose()?.flatten() {
                refuse_later_fields(given, wanted.fields.len())?;
            }
            changes.push((operator::OPTIONS_TYPE, Field::Byte(wanted.tag)));
            changes.push((operator::OPTIONS, encode_options(&mut parts.encoder, wanted.fields, &options)?));
        }
        parts.encoder.copy(table, operator::LAYOUT, &changes)
    }

    fn is_unedited(&self, now: BlockId, before: BlockId) -> bool {
        let graph = self.writing.graph;
        let same_values = |now: &[ValueId], before: &[ValueId]| {
            let same = |(&now, &before): (&ValueId, &ValueId)| {
                graph[now].origin == Some(before) && graph[now].weight == self.original[before].weight
            };
            now.len() == before.len() && now.iter().zip(before).all(same)
        };
        let same_node = |(&now, &before): (&NodeId, &NodeId)| {
            let old = &self.original[before];
            graph[now].origin == Some(before)
                && same_values(&graph[now].inputs, &old.inputs)
                && graph[now].subgraphs.iter().zip(&old.subgraphs).all(|(&now, &before)| self.is_unedited(now, before))
        };
        let [now, before] = [&graph[now], &self.original[before]];
        now.nodes.len() == before.nodes.len()
            && now.nodes.iter().zip(&before.nodes).all(same_node)
            && same_values(&Vec::from_iter(now.output_values()), &Vec::from_iter(before.output_values()))
    }

    fn tensor(&self, parts: &mut Parts, id: ValueId, old: Option<&TensorDef>) -> Result<Link> {
        let value = &self.writing.graph[id];
        let before = self.writing.origin(id).filter(|_| old.is_some()).map(|origin| origin.1);
        let table = old.map(|old| self.source.file.table(old.position));
        let mut changes = Vec::new();
        if before.is_none_or(|before| before.name != value.name) {
            changes.push((tensor::NAME, parts.encoder.text(&value.name)?));
        }
        let fact = self.writing.changes.as_ref().map(|changes| &changes.facts[id]);
        if let Some(fact) = fact.filter(|fact| fact.is_tensor()) {
            let (dtype, shape) = fact.dtype.zip(fact.static_shape()).ok_or_else(|| {
                err!(Shape, "it is {fact}, and a TFLite file must give every tensor's dtype and shape")
            })?;
            if old.is_none_or(|old| old.dtype != Some(dtype)) {
                let code = schema::TYPES.iter().position(|known| *known == Some(dtype));
                let code = code.ok_or_else(|| err!(Unsupported, "TFLite has no {dtype}"))?;
                changes.push((tensor::TYPE, Field::Byte(code as u8)));
            }
            if old.is_none_or(|old| old.shape != shape) {
                let shape: Result<Vec<i32>, _> = shape.into_iter().map(i32::try_from).collect();
                let shape = shape.map_err(|_| err!(Overflow, "it is {fact}, and TFLite's sizes have 32 bits"))?;
                changes
                    .extend([(tensor::SHAPE, parts.encoder.vector(&shape)?), (tensor::SHAPE_SIGNATURE, Field::Absent)]);
            }
        }
        let stored = before.and_then(|before| before.weight());
        match value.weight() {
            weight if weight == stored && old.is_some() => {}
            None if self.source.file.buffers.first().is_none_or(Range::is_empty) => {
                changes.push((tensor::BUFFER, Field::Absent))
            }
            None => changes.push((tensor::BUFFER, parts.buffer(&[])?)),
            Some(weight) => {
                changes.push((tensor::BUFFER, parts.buffer(&super::weights::row_major(weight)?)?));
                changes.extend([(tensor::SPARSITY, Field::Absent), (tensor::EXTERNAL_BUFFER, Field::Absent)]);
                let cut = self.source.quantization(value)?.filter(|cut| cut.axis.is_some());
                if let Some((table, cut)) = table.zip(cut) {
                    changes.push((tensor::QUANTIZATION, encode_scales(&mut parts.encoder, table, &cut)?));
                }
            }
        }
        match old {
            Some(old) if changes.is_empty() => Ok(parts.encoder.old(old.position)),
            _ => parts.encoder.copy(table, tensor::LAYOUT, &changes),
        }
    }
}

fn operands(graph: &Graph, node: NodeId) -> impl Iterator<Item = Option<ValueId>> {
    graph[node].arguments.iter().filter(|argument| !argument.keyword).map(|argument| argument.arg.as_value())
}

/// The keyword arguments that are options in the file.
fn literals(arguments: &[Argument]) -> Vec<&Argument> {
    arguments
        .iter()
        .filter(|argument| argument.keyword && !matches!(argument.arg, Arg::Value(_) | Arg::Graph(_)))
        .collect()
}

fn encode_options(encoder: &mut Encoder, fields: &[(&str, Kind)], options: &[&Argument]) -> Result<Field> {
    let mut encoded = Vec::new();
    for Argument { name, arg, .. } in options {
        let found = (0..).zip(fields).find(|(_, field)| *field.0 == **name);
        let (slot, (_, kind)) = found.ok_or_else(|| err!(Graph, "it has no option {name:?}"))?;
        let field = match (kind, arg) {
            (Kind::Int(_), &Arg::Int(number)) => i32::try_from(number).ok().map(|number| Field::Word(number as u32)),
            (Kind::Byte | Kind::Choice(_), &Arg::Int(number)) => u8::try_from(number).ok().map(Field::Byte),
            (Kind::Bool(_), &Arg::Bool(truth)) => Some(Field::Byte(truth.into())),
            (Kind::Float, &Arg::Float(number)) => Some(Field::Word((number as f32).to_bits())),
            (Kind::Choice(names), Arg::Str(text)) => {
                names.iter().position(|name| *name == &**text).map(|code| Field::Byte(code as u8))
            }
            (Kind::Text, Arg::Str(text)) => Some(encoder.text(text)?),
            _ => None,
        };
        encoded.push((slot, field.ok_or_else(|| err!(Graph, "its option {name} cannot be {arg:?}"))?));
    }
    encoder.table(&encoded).map(Field::Offset)
}

/// A tensor's quantisation with these scales and zero points.
fn encode_scales(encoder: &mut Encoder, tensor: Table, cut: &Quantization) -> Result<Field> {
    let changes = [
        (quantization::SCALE, encoder.vector(&cut.scales)?),
        (quantization::ZERO_POINT, encoder.vector(&cut.zero_points)?),
        (quantization::AXIS, Field::index(cut.axis.unwrap_or(0))),
        (quantization::MIN, Field::Absent),
        (quantization::MAX, Field::Absent),
    ];
    encoder.copy(tensor.table(tensor::QUANTIZATION)?, quantization::LAYOUT, &changes).map(Field::Offset)
}
