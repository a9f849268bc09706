//! Subgraphs as blocks of the IR, a copy for each call. Names are made unique in the whole model, since a file's may be
//! empty or repeated. Constants, variable tensors and resource variables are the model's weights.

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Source;
use super::file::{File, OperatorDef, Subgraph, TensorDef};
use super::schema::COMPRESSION;
use crate::error::{Result, bail, ensure, err};
use crate::format::{Format, Loaded, Program, placed};
use crate::ir::{
    Arg, Argument, BlockId, DType, Dialect, Fact, GraphBuilder, InputRole, Metadata, NewNode, Operand, OutputRole,
    Signature, Spec, Storage, Tensor, Value, ValueId, ValueKind, Weight, WeightKind,
};
use crate::limits::Limits;

const UNSET: &str = "it is a variable, which the runtime fills";

struct Reader<'a> {
    file: &'a File,
    limits: &'a Limits,
    builder: GraphBuilder,
    names: FxHashSet<Arc<str>>,
    /// By buffer, so that tensors of one buffer are tied.
    storages: FxHashMap<usize, Storage>,
    /// By shared name, which is all that TFLite Micro tells variables apart by.
    resources: FxHashMap<&'a str, ValueId>,
    weights: Vec<(Arc<str>, Weight)>,
    inputs: Vec<Spec<InputRole>>,
    tensors: FxHashMap<ValueId, (usize, usize)>,
    operators: Vec<(usize, usize)>,
    /// The bytes that copies of subgraphs have taken.
    spent: usize,
}

pub(super) fn read(file: File, root: usize, limits: &Limits) -> Result<Loaded> {
    let mut reader = Reader {
        file: &file,
        limits,
        builder: GraphBuilder::new(Dialect::Tflite, limits),
        names: FxHashSet::default(),
        storages: FxHashMap::default(),
        resources: FxHashMap::default(),
        weights: Vec::new(),
        inputs: Vec::new(),
        tensors: FxHashMap::default(),
        operators: Vec::new(),
        spent: 0,
    };
    let outputs = reader.subgraph(root, true)?;
    let spec = |value| Spec { role: OutputRole::User, operand: reader.operand(value) };
    let specs = outputs.iter().filter_map(Arg::as_value).map(spec).collect();
    let Reader { builder, weights, inputs, tensors, operators, .. } = reader;
    let graph = builder.finish(outputs)?;
    let program = Program { graph, signature: Signature::new(inputs, specs), symbols: Vec::new(), guards: Vec::new() };
    let mut loaded = Loaded::new(Format::Tflite, Some(program), weights.into_iter().collect());
    loaded.tflite = Some(Arc::new(Source { file, root, tensors, operators }));
    Ok(loaded)
}

fn shared_name<'a>(file: &File, operator: &'a OperatorDef) -> Option<&'a str> {
    match operator.options.last() {
        Some((_, Arg::Str(name))) if file.builtin(operator) == "VAR_HANDLE" => Some(name),
        _ => None,
    }
}

/// Each resource variable, with a tensor that is read from it or assigned to it.
fn resources(file: &File) -> IndexMap<&str, Option<&TensorDef>> {
    let mut found = IndexMap::new();
    for subgraph in &file.subgraphs {
        let mut handles = FxHashMap::default();
        for operator in &subgraph.operators {
            if let Some(name) = shared_name(file, operator) {
                found.entry(name).or_default();
                handles.extend(operator.outputs.iter().flatten().map(|&handle| (handle, name)));
            }
            let (handle, like) = match (file.builtin(operator), &*operator.inputs, &*operator.outputs) {
                ("READ_VARIABLE", [Some(handle)], [Some(like)])
                | ("ASSIGN_VARIABLE", [Some(handle), Some(like)], _) => (handle, like),
                _ => continue,
            };
            found.extend(handles.get(handle).map(|&name| (name, subgraph.tensors.get(*like))));
        }
    }
    found
}

impl<'a> Reader<'a> {
    fn charge(&mut self, bytes: usize) -> Result<()> {
        self.spent = self.spent.saturating_add(bytes);
        self.limits.check_inflated_bytes(self.spent)
    }

    fn operand(&self, value: ValueId) -> Operand {
        Operand::Tensor(self.builder.graph()[value].name.clone())
    }

    fn named(&mut self, wanted: &str) -> Result<ValueId> {
        let mut name = Arc::<str>::from(wanted);
        while !self.names.insert(name.clone()) {
            self.charge(name.len())?;
            name = format!("{name}_{}", self.builder.graph().values.len()).into();
        }
        self.charge(name.len() + size_of::<Value>() + size_of::<Fact>())?;
        self.builder.define(&name)
    }

    fn define(&mut self, subgraph: usize, index: usize) -> Result<ValueId> {
        let tensor = &self.file.subgraphs[subgraph].tensors[index];
        let value =
            if tensor.name.is_empty() { self.named(&format!("tensor{index}")) } else { self.named(&tensor.name) }?;
        self.tensors.insert(value, (subgraph, index));
        Ok(value)
    }

    /// A tensor that the runtime computes or the caller gives.
    fn activation(&mut self, subgraph: usize, index: usize) -> Result<ValueId> {
        let tensor = &self.file.subgraphs[subgraph].tensors[index];
        let value = self.define(subgraph, index)?;
        let of_dtype = |dtype: DType| Fact::tensor(dtype, tensor.shape.iter().copied());
        self.builder.declare(value, Arc::new(tensor.dtype.map_or(Fact::of_kind(ValueKind::Opaque), of_dtype)))?;
        Ok(value)
    }

    fn stored(&mut self, tensor: &TensorDef) -> Result<Tensor> {
        let dtype =
            tensor.dtype.ok_or_else(|| err!(Unsupported, "it is a resource or variant with data of its own"))?;
        let range = self.file.buffers.get(tensor.buffer).cloned().unwrap_or_default();
        let is_compressed = (range.len() as u64) < tensor.bytes && self.file.metadata(COMPRESSION).is_some();
        let storage = match tensor.encoding {
            Some(why) => Storage::absent(why),
            None if tensor.is_variable && range.is_empty() => Storage::absent(UNSET),
            None if is_compressed => Storage::absent("it is stored in a compressed form"),
            None if dtype == DType::String => super::weights::strings(self.file.bytes.slice(range))?,
            None => {
                let whole = || Storage::new(self.file.bytes.slice(range.clone()), Some(range.start as u64));
                self.storages.entry(tensor.buffer).or_insert_with(whole).clone()
            }
        };
        Tensor::dense(dtype, &tensor.shape, storage)
    }

    fn add_weight(&mut self, value: ValueId, tensor: Tensor, kind: WeightKind, is_root: bool) -> Result<()> {
        let tensor = Arc::new(tensor);
        let name = self.builder.graph()[value].name.clone();
        if is_root {
            self.builder.add_input(Arg::Value(value));
            self.inputs.push(Spec { role: InputRole::Weight(kind, name.clone()), operand: self.operand(value) });
        } else {
            self.builder.add_constant(value, tensor.clone())?;
        }
        self.builder.set_weight(value, tensor.clone(), kind == WeightKind::Parameter)?;
        self.weights.push((name, Weight { kind, tensor }));
        Ok(())
    }

    fn add_resources(&mut self) -> Result<()> {
        for (name, like) in resources(self.file) {
            let like = like.and_then(|like| Some((like.dtype?, &like.shape[..])));
            let (dtype, shape) = like.unwrap_or((DType::UInt8, &[0]));
            let value = self.named(if name.is_empty() { "variable" } else { name })?;
            self.add_weight(value, Tensor::dense(dtype, shape, Storage::absent(UNSET))?, WeightKind::Buffer, true)?;
            self.resources.insert(name, value);
        }
        Ok(())
    }

    /// Fills the open block, and gives its outputs.
    fn subgraph(&mut self, id: usize, is_root: bool) -> Result<Vec<Arg>> {
        let Subgraph { tensors, inputs, outputs, operators, .. } = &self.file.subgraphs[id];
        self.charge(tensors.len() * size_of::<Option<ValueId>>() + outputs.len() * size_of::<Arg>())?;
        let mut values = vec![None; tensors.len()];
        for &index in inputs {
            ensure!(values[index].is_none(), Graph, "tensor {index} is an input of subgraph {id} twice");
            let value = *values[index].insert(self.activation(id, index)?);
            self.builder.add_input(Arg::Value(value));
            if is_root {
                self.inputs.push(Spec { role: InputRole::User, operand: self.operand(value) });
            }
        }
        let results: FxHashSet<usize> =
            operators.iter().flat_map(|operator| &operator.outputs).flatten().copied().collect();
        let read: FxHashSet<usize> =
            operators.iter().flat_map(|operator| &operator.inputs).flatten().copied().collect();
        for (index, tensor) in tensors.iter().enumerate() {
            let is_empty = tensor.shape.contains(&0) && read.contains(&index) && !results.contains(&index);
            if values[index].is_none() && (tensor.is_constant || tensor.is_variable || is_empty) {
                let stored =
                    self.stored(tensor).map_err(|error| error.at(format!("tensor {index} of subgraph {id}")))?;
                let value = *values[index].insert(self.define(id, index)?);
                let kind = if tensor.is_variable { WeightKind::Buffer } else { WeightKind::Parameter };
                self.add_weight(value, stored, kind, is_root)?;
            }
        }
        if is_root {
            self.add_resources()?;
        }
        for (position, operator) in operators.iter().enumerate() {
            let op = &self.file.codes[operator.code];
            self.node(id, position, &results, &mut values)
                .map_err(|error| placed(error, format_args!("operator {position} ({op})")))?;
        }
        let output = |&index: &usize| {
            values[index]
                .map(Arg::Value)
                .ok_or_else(|| err!(Graph, "nothing gives tensor {index}, an output of subgraph {id}"))
        };
        outputs.iter().map(output).collect()
    }

    fn node(
        &mut self,
        id: usize,
        position: usize,
        results: &FxHashSet<usize>,
        values: &mut [Option<ValueId>],
    ) -> Result<()> {
        let file = self.file;
        let operator = &file.subgraphs[id].operators[position];
        self.charge((operator.inputs.len() + operator.outputs.len() + operator.options.len()) * size_of::<Argument>())?;
        let nameless = Arc::<str>::from("");
        let mut arguments = Vec::new();
        // An input that nothing writes is working memory, as an NPU's compiler asks for. It counts as a further result.
        let mut workspace = Vec::new();
        let earlier = self.builder.graph().values.len();
        for &input in &operator.inputs {
            let arg = match input.map(|index| (index, values[index])) {
                Some((_, Some(value))) if value.index() < earlier => Arg::Value(value),
                Some((index, None)) if results.contains(&index) => {
                    bail!(Graph, "it reads tensor {index} before the operator that gives it has run")
                }
                Some((index, None)) => {
                    workspace.push(*values[index].insert(self.activation(id, index)?));
                    Arg::None
                }
                _ => Arg::None,
            };
            arguments.push(Argument { name: nameless.clone(), arg, keyword: false });
        }
        let mut keywords = operator.options.clone();
        keywords.extend(shared_name(file, operator).map(|name| ("variable", Arg::Value(self.resources[name]))));
        for &(role, called) in &operator.calls {
            keywords.push((role, Arg::Graph(self.call(role, called)?)));
        }
        arguments.extend(keywords.into_iter().map(|(name, arg)| Argument { name: name.into(), arg, keyword: true }));
        let mut result = |index: usize| {
            ensure!(
                values[index].is_none(),
                Graph,
                "it gives tensor {index}, which is a weight, an input or another's result"
            );
            Ok(*values[index].insert(self.activation(id, index)?))
        };
        let outputs = operator.outputs.iter().map(|output| output.map(&mut result).transpose());
        let outputs = outputs.chain(workspace.into_iter().map(|value| Ok(Some(value)))).collect::<Result<_>>()?;
        let op = self.builder.operator(file.codes[operator.code].clone())?;
        self.builder.add_node(NewNode { op, name: None, arguments, outputs, metadata: Metadata::None })?;
        self.operators.push((id, position));
        Ok(())
    }

    fn call(&mut self, role: &str, id: usize) -> Result<BlockId> {
        let name = &self.file.subgraphs[id].name;
        self.charge(name.len())?;
        self.builder.open_block(if name.is_empty() { role } else { name }, true)?;
        let outputs = self.subgraph(id, false)?;
        self.builder.close_block(outputs)
    }
}
