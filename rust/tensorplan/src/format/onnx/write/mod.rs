//! Writes an ONNX model. Each message is made from the one in the source file, so only what an edit changed is encoded.

mod attributes;
mod data;
mod nodes;
mod source;
mod tag;
mod types;
mod values;
mod wire;

use std::collections::BTreeMap;

use bytes::Bytes;
pub(crate) use data::external_files;
use data::{Data, Holder};
use rustc_hash::FxHashMap;
use source::Source;
use types::Types;
use wire::{Message, all};

use super::opsets::canonical;
use super::proto::{self, decode};
use crate::error::{Result, bail, ensure};
use crate::format::names::UniqueNames;
use crate::format::writing::Symbols;
use crate::format::{Destination, Writing};
use crate::ir::{BlockId, Fact, OpName, OutputRole, ValueId};

/// The longest message that protobuf's parsers take.
const LONGEST: u64 = i32::MAX as u64;

/// Facts to fill in at the top level, and how to write them.
type Shapes<'a> = (&'a FxHashMap<ValueId, &'a Fact>, Types<'a>);

pub(crate) fn save(model: &Writing, destination: &Destination) -> Result<()> {
    let mut output = destination.create()?;
    let name = destination.path.file_name().unwrap_or_default().to_string_lossy() + ".data";
    let came_with_data = model.loaded.source.as_ref().is_some_and(|source| !external_files(source).is_empty());
    let source = Source::of(model)?;
    let mut writer = Writer::new(model, &source, came_with_data.then_some(&name));
    let mut message = writer.encode()?;
    if message.len() > LONGEST && !came_with_data {
        writer = Writer::new(model, &source, Some(&name));
        message = writer.encode()?;
    }
    ensure!(
        message.len() <= LONGEST,
        Unsupported,
        "even without its raw data, the model passes protobuf's limit of 2 GiB"
    );
    let mut beside = (!writer.data.is_empty()).then(|| destination.create_beside(&name)).transpose()?;
    if let Some(beside) = &mut beside {
        writer.data.write(beside, destination.source.map(|file| &*file.path))?;
    }
    message.parts().try_for_each(|part| output.put(part))?;
    output.finish(beside)
}

/// The model with the types of its top-level values set to `facts`. External data stays where it is.
pub(crate) fn with_shapes(model: &Writing, facts: &FxHashMap<ValueId, &Fact>, symbols: &Symbols) -> Result<Vec<u8>> {
    let source = Source::of(model)?;
    let shapes = Some((facts, Types { symbols, keeps_unknown: true }));
    let message = Writer { shapes, ..Writer::new(model, &source, None) }.encode()?;
    let was_too_long = model.loaded.source.as_ref().is_some_and(|source| source.len() as u64 > LONGEST);
    ensure!(message.len() <= LONGEST || was_too_long, Unsupported, "the copy would pass protobuf's limit of 2 GiB");
    Ok(message.to_vec())
}

struct Writer<'a> {
    model: &'a Writing<'a>,
    source: &'a Source,
    shapes: Option<Shapes<'a>>,
    data: Data<'a>,
    /// Before IR version 4, every initializer must be an input too.
    lists_initializers: bool,
    has_optionals: bool,
    /// The version of each domain that the nodes so far have used.
    domains: BTreeMap<String, i64>,
    new_functions: Vec<Message>,
    /// Every name of a value, node or function, from the first time that a new one is needed.
    names: Option<UniqueNames>,
}

impl<'a> Writer<'a> {
    /// `data_file` names the file that large tensors go to, if there is one.
    fn new(model: &'a Writing<'a>, source: &'a Source, data_file: Option<&'a str>) -> Self {
        let mut inputs = source.mentions.values().filter_map(|found| found.input.as_ref());
        let makes_optional = model.graph.ops.iter().any(|(_, op)| op.is_called("Optional"));
        Self {
            model,
            source,
            shapes: None,
            data: Data::new(data_file, model.limits),
            lists_initializers: (1..4).contains(&source.header.ir_version),
            has_optionals: makes_optional || inputs.any(|(_, info)| types::is_optional(info) == Ok(true)),
            domains: BTreeMap::new(),
            new_functions: Vec::new(),
            names: None,
        }
    }

    fn encode(&mut self) -> Result<Message> {
        let source = self.source;
        if let Some(state) = self.model.signature.outputs().iter().find(|spec| spec.role != OutputRole::User) {
            let name = state.operand.name().unwrap_or_default();
            bail!(Unsupported, "ONNX has no state that {name:?} could be the new value of: return it as an output");
        }
        let mut fields = vec![wire::one(tag::MODEL_GRAPH, self.graph(BlockId::ROOT, &source.root, None)?)];
        for (field, holder) in [(tag::MODEL_TRAINING, Holder::Training), (tag::MODEL_FUNCTION, Holder::Function)] {
            let copies = wire::contents(&source.bytes, field)?.into_iter().map(|part| self.data.copy(holder, &part));
            let mut parts = copies.collect::<Result<Vec<_>>>()?;
            if holder == Holder::Function {
                parts.append(&mut self.new_functions);
            }
            fields.push(all(field, parts));
        }
        if self.model.original.is_none() {
            let opset = *self.domains.entry(String::new()).or_insert(nodes::DEFAULT_OPSET);
            fields.extend([
                wire::int(tag::MODEL_IR_VERSION, ir_version(opset)),
                wire::one(tag::MODEL_PRODUCER, "tensorplan"),
                wire::one(tag::MODEL_PRODUCER_VERSION, env!("CARGO_PKG_VERSION")),
            ]);
        }
        if self.model.changes.is_some() {
            fields.push(all(tag::MODEL_OPSET, self.imports(&source.bytes, tag::MODEL_OPSET)?));
        }
        wire::replace(&source.bytes, fields)
    }

    fn import(&mut self, op: &OpName) {
        if !self.domains.contains_key(&*op.domain) {
            self.domains.insert(op.domain.to_string(), op.version);
        }
    }

    /// The opsets that a model or function imports in that field, and then those that it lacks.
    fn imports(&self, message: &Bytes, field: u32) -> Result<Vec<Message>> {
        let listed = wire::contents(message, field)?;
        let mut missing = self.domains.clone();
        for opset in &listed {
            missing.remove(&*String::from_utf8_lossy(&canonical(&decode::<proto::Opset>(opset)?.domain)));
        }
        let new = missing.iter().map(|(domain, &version)| {
            let of_model = self.source.header.opset_import.iter().rfind(|opset| canonical(&opset.domain) == domain);
            let version = of_model.map_or(version, |opset| opset.version);
            Message::default().with(tag::OPSET_DOMAIN, &**domain).with_int(tag::OPSET_VERSION, version)
        });
        Ok(listed.iter().map(Message::from).chain(new).collect())
    }

    /// A name like `stem` that nothing in the model has.
    fn unique(&mut self, stem: &str) -> String {
        let all_names = || {
            let graph = self.model.graph;
            let values = graph.values.iter().map(|(_, value)| value.name());
            let nodes = graph.nodes.iter().map(|(node, _)| graph.node_name(node));
            values.chain(nodes).map(String::from).chain(self.source.functions.names()).collect()
        };
        self.names.get_or_insert_with(all_names).take(stem)
    }
}

/// The IR version that came with an opset, but at least 4, in which an initializer need not be an input.
fn ir_version(opset: i64) -> i64 {
    const FIRST_OPSETS: [i64; 10] = [10, 11, 12, 15, 19, 21, 23, 24, 25, 28];
    4 + FIRST_OPSETS.partition_point(|&first| first <= opset) as i64
}
