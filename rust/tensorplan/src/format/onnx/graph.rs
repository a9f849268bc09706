//! Graphs, subgraphs and function bodies, as blocks of the IR. All names of a block are defined before its nodes are
//! read, so the nodes may be stored in any order.

use std::sync::Arc;

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};

use super::attributes::Bindings;
use super::functions::{Function, Functions};
use super::opsets::{self, Opsets};
use super::proto::{self, decode, decode_into, text};
use super::tensors::{Named, Tensors};
use super::types::Types;
use super::{BODY, provenance};
use crate::error::{Result, ensure, err};
use crate::format::names::UniqueNames;
use crate::format::{Format, Loaded, Program, placed};
use crate::ir::{
    Arg, Argument, BlockId, Dialect, Fact, GraphBuilder, InputRole, Metadata, NewNode, OpId, Operand, OutputRole,
    Signature, Spec, Tensor, ValueId, Weight, WeightKind,
};
use crate::limits::Limits;

/// What the nodes of the model, or of one call of a function, can refer to besides values.
pub(super) struct Scope<'a> {
    /// The place of the function, which has opsets of its own.
    function: Option<usize>,
    opsets: &'a Opsets,
    /// The function's inputs that this call leaves out.
    absent: FxHashSet<Bytes>,
    pub attributes: Bindings<'a>,
}

impl Scope<'_> {
    pub(super) fn in_function(&self) -> bool {
        self.function.is_some()
    }
}

pub(super) struct Reader<'a> {
    builder: GraphBuilder,
    limits: &'a Limits,
    opsets: &'a Opsets,
    functions: &'a Functions,
    pub tensors: Tensors<'a>,
    pub types: Types,
    /// By function, domain and type. The empty domain is none, since `memcmp` of no bytes at a dangling address is slow.
    operators: FxHashMap<(Option<usize>, Option<Bytes>, Bytes), OpId>,
    keywords: FxHashSet<Arc<str>>,
    nameless: Arc<str>,
    /// The initializers of subgraphs, under names that may clash.
    inner_weights: Vec<(String, Arc<Tensor>)>,
    /// The bytes that copies of functions have taken.
    expanded: usize,
}

pub(super) fn read(
    model: &proto::Model,
    graph: &proto::Graph,
    mut tensors: Tensors,
    limits: &Limits,
) -> Result<Loaded> {
    let opsets = &Opsets::new(&model.opset_import);
    let functions = &Functions::new(&model.functions)?;
    functions.check_expansion(&graph.node, limits)?;
    let initializers = initializers(graph, &mut tensors)?;
    let (types, facts) = Types::of_inputs(&given_inputs(graph, &initializers), limits)?;
    let (operators, keywords, inner_weights, expanded) = Default::default();
    let builder = GraphBuilder::new(Dialect::Onnx, limits);
    let nameless = "".into();
    let mut reader = Reader {
        builder,
        limits,
        opsets,
        functions,
        tensors,
        types,
        operators,
        keywords,
        nameless,
        inner_weights,
        expanded,
    };
    let inputs = reader.model_inputs(graph, &initializers, facts)?;
    if model.ir_version >= 4 {
        reader.allow_overrides(graph)?;
    }
    let scope = Scope { function: None, opsets, absent: FxHashSet::default(), attributes: Bindings::default() };
    let outputs = reader.body(graph, &scope)?;
    reader.finish(inputs, outputs)
}

fn initializers(graph: &proto::Graph, tensors: &mut Tensors) -> Result<Vec<Named>> {
    let mut all: Vec<_> = graph.initializer.iter().map(|message| tensors.dense(message)).collect::<Result<_>>()?;
    for message in &graph.sparse_initializer {
        all.push(tensors.sparse(message)?);
    }
    // As in ONNX Runtime, one that nothing can name is passed over, and the last of a name counts.
    let mut seen = FxHashSet::default();
    all.reverse();
    all.retain(|(name, _)| {
        let is_last = seen.insert(name.clone());
        if !is_last && !name.is_empty() {
            let name = String::from_utf8_lossy(name);
            tensors.warnings.push(format!("the initializer {name:?} is defined twice; the last is used"));
        }
        is_last && !name.is_empty()
    });
    all.reverse();
    Ok(all)
}

/// The inputs that the caller gives: before IR version 4, every initializer had to be listed as an input too.
fn given_inputs<'g>(graph: &'g proto::Graph, initializers: &[Named]) -> Vec<&'g proto::ValueInfo> {
    let weights: FxHashSet<&[u8]> = initializers.iter().map(|(name, _)| &**name).collect();
    graph.input.iter().filter(|input| !weights.contains(&*input.name)).collect()
}

impl<'a> Reader<'a> {
    /// The caller's inputs and then the initializers.
    fn model_inputs(
        &mut self,
        graph: &proto::Graph,
        initializers: &[Named],
        facts: Vec<Arc<Fact>>,
    ) -> Result<Vec<Spec<InputRole>>> {
        self.limits.check_nodes(graph.node.len())?;
        self.builder.reserve(graph.input.len() + initializers.len() + graph.node.len());
        let mut specs = Vec::new();
        for (input, fact) in given_inputs(graph, initializers).into_iter().zip(facts) {
            let value = self.input(&input.name)?;
            self.builder.declare(value, fact)?;
            specs.push(Spec { role: InputRole::User, operand: Operand::Tensor(self.name_of(value)) });
        }
        for (name, tensor) in initializers {
            let value = self.input(name)?;
            self.builder.set_weight(value, tensor.clone(), true)?;
            self.declare_weight(value, tensor)?;
            let role = InputRole::Weight(WeightKind::Parameter, self.name_of(value));
            specs.push(Spec { role, operand: Operand::Tensor(self.name_of(value)) });
        }
        Ok(specs)
    }

    /// An initializer that is listed as an input is only its default.
    fn allow_overrides(&mut self, graph: &proto::Graph) -> Result<()> {
        for input in &graph.input {
            let value = self.builder.find(text(&input.name)?);
            if let Some(value) = value.filter(|&value| self.builder.graph()[value].weight.is_some()) {
                self.builder.allow_override(value, self.types.fact(&input.type_proto, false)?);
            }
        }
        Ok(())
    }

    fn finish(self, inputs: Vec<Spec<InputRole>>, outputs: Vec<Arg>) -> Result<Loaded> {
        let spec = |value| Spec { role: OutputRole::User, operand: Operand::Tensor(self.name_of(value)) };
        let signature = Signature::new(inputs, outputs.iter().filter_map(Arg::as_value).map(spec).collect());
        let graph = self.builder.finish(outputs)?;
        let outer = graph.root().input_values().map(|value| &graph[value]);
        let mut weights: Vec<_> = outer.filter_map(|value| Some((value.name.clone(), value.weight.clone()?))).collect();
        if !self.inner_weights.is_empty() {
            let mut names: UniqueNames = weights.iter().map(|(name, _)| &**name).collect();
            weights.extend(self.inner_weights.into_iter().map(|(name, tensor)| (names.take(&name).into(), tensor)));
        }
        let weights = weights.into_iter().map(|(name, tensor)| (name, Weight { kind: WeightKind::Parameter, tensor }));
        let program = Program { graph, signature, symbols: self.types.symbols, guards: self.types.guards };
        let mut loaded = Loaded::new(Format::Onnx, Some(program), weights.collect());
        loaded.warnings = self.opsets.warning().into_iter().chain(self.tensors.warnings).collect();
        Ok(loaded)
    }

    fn name_of(&self, value: ValueId) -> Arc<str> {
        self.builder.graph()[value].name.clone()
    }

    fn define(&mut self, name: &[u8]) -> Result<ValueId> {
        ensure!(!name.is_empty(), Format, "an input or initializer has no name");
        self.builder.define(text(name)?)
    }

    fn input(&mut self, name: &[u8]) -> Result<ValueId> {
        let value = self.define(name)?;
        self.builder.add_input(Arg::Value(value));
        Ok(value)
    }

    fn declare_weight(&mut self, value: ValueId, tensor: &Tensor) -> Result<()> {
        self.builder.declare(value, Arc::new(Fact::tensor(tensor.dtype(), tensor.shape().iter().copied())))
    }

    /// Records a type, unless it says less than the one that the value has.
    fn declare(&mut self, value: ValueId, info: &proto::ValueInfo, scope: &Scope) -> Result<()> {
        let fact = self.types.fact(&info.type_proto, scope.in_function());
        let fact = fact.map_err(|error| error.at(format!("the type of {:?}", self.name_of(value))))?;
        let told = |fact: &Fact| {
            let dims = fact.shape().map(|dims| dims.iter().filter(|dim| dim.is_known()).count());
            (dims, fact.dtype.is_some(), !fact.is_tensor())
        };
        let before = self.builder.graph()[value].declared.as_deref().map(told).unwrap_or_default();
        if told(&fact) > before { self.builder.declare(value, fact) } else { Ok(()) }
    }

    /// Counts bytes that a copy of a function takes, which the size of the file does not bound.
    pub(super) fn charge(&mut self, bytes: usize) -> Result<()> {
        self.expanded = self.expanded.saturating_add(bytes);
        self.limits.check_inflated_bytes(self.expanded)
    }

    pub(super) fn keyword(&mut self, name: &str, arg: Arg) -> Argument {
        let name = self.keywords.get(name).cloned().unwrap_or_else(|| {
            let name = Arc::<str>::from(name);
            self.keywords.insert(name.clone());
            name
        });
        Argument { name, arg, keyword: true }
    }

    fn operand(&self, name: &[u8], scope: &Scope) -> Result<Arg> {
        if name.is_empty() {
            return Ok(Arg::None);
        }
        match self.builder.find(text(name)?) {
            Some(value) => Ok(Arg::Value(value)),
            None if scope.absent.contains(name) => Ok(Arg::None),
            None => self.builder.lookup(text(name)?).map(Arg::Value),
        }
    }

    /// The nodes and types of a graph whose inputs are defined. Gives its outputs.
    fn body(&mut self, graph: &proto::Graph, scope: &Scope) -> Result<Vec<Arg>> {
        self.nodes(&graph.node, graph.output.iter().chain(&graph.value_info), scope)?;
        let output = |info: &proto::ValueInfo| {
            ensure!(!info.name.is_empty(), Format, "an output of the graph has no name");
            self.operand(&info.name, scope).map_err(|error| error.at("an output of the graph"))
        };
        graph.output.iter().map(output).collect()
    }

    fn nodes<'g>(
        &mut self,
        messages: &[Bytes],
        types: impl Iterator<Item = &'g proto::ValueInfo>,
        scope: &Scope,
    ) -> Result<()> {
        self.limits.check_nodes(self.builder.graph().nodes.len() + messages.len())?;
        let first = self.builder.graph().values.len();
        let mut results = Vec::with_capacity(messages.len());
        let mut names = proto::NodeOutputs::default();
        for (position, message) in messages.iter().enumerate() {
            let at = |error: crate::Error| error.at(format!("node {position}"));
            decode_into(&mut names, message).map_err(at)?;
            for name in &names.output {
                let value = (!name.is_empty()).then(|| self.builder.define(text(name)?));
                results.push(value.transpose().map_err(at)?);
            }
        }
        for info in types {
            // Only the results of these nodes: inputs and weights have their own types, and stale entries name nothing.
            let value = str::from_utf8(&info.name).ok().and_then(|name| self.builder.find(name));
            if let Some(value) = value.filter(|value| value.index() >= first) {
                self.declare(value, info, scope)?;
            }
        }
        let mut results = results.into_iter();
        let mut node = proto::Node::default();
        for (position, message) in messages.iter().enumerate() {
            decode_into(&mut node, message).map_err(|error| error.at(format!("node {position}")))?;
            let outputs = results.by_ref().take(node.output.len()).collect();
            let at = |error| placed(error, describe(position, &node));
            let (op, arguments) = self.call(&node, scope).map_err(at)?;
            let name = (!node.name.is_empty()).then(|| node_name(&node.name));
            let metadata = Metadata::Encoded(message.clone(), provenance::of_node);
            self.builder.add_node(NewNode { op, name, arguments, outputs, metadata }).map_err(at)?;
        }
        Ok(())
    }

    fn call(&mut self, node: &proto::Node, scope: &Scope) -> Result<(OpId, Vec<Argument>)> {
        let key = (scope.function, (!node.domain.is_empty()).then(|| node.domain.clone()), node.op_type.clone());
        let op = match self.operators.get(&key) {
            Some(known) => *known,
            None => {
                let op = self.builder.operator(scope.opsets.operator(node, self.opsets)?)?;
                *self.operators.entry(key).or_insert(op)
            }
        };
        let count = node.input.len() + node.attribute.len();
        if scope.in_function() {
            self.charge((count + node.output.len()) * size_of::<Argument>())?;
        }
        let mut arguments = Vec::with_capacity(count);
        for name in &node.input {
            arguments.push(Argument { name: self.nameless.clone(), arg: self.operand(name, scope)?, keyword: false });
        }
        let function = self.functions.called_by(node);
        self.attributes(&node.attribute, scope, function.is_none(), &mut arguments)?;
        if let Some((place, function)) = function {
            let attributes = Bindings::of_call(&node.attribute, &function.proto.attribute_proto, scope)?;
            let inner = Scope { function: Some(place), opsets: &function.opsets, absent: <_>::default(), attributes };
            let body = self.instantiate(function, node, &arguments, inner)?;
            arguments.push(self.keyword(BODY, Arg::Graph(body)));
        } else {
            opsets::check_age(&self.builder.graph().ops[op], || arguments.iter().any(|given| &*given.name == "axis"))?;
        }
        Ok((op, arguments))
    }

    /// A copy of a function's body for one call.
    fn instantiate(
        &mut self,
        function: &Function,
        call: &proto::Node,
        arguments: &[Argument],
        mut scope: Scope,
    ) -> Result<BlockId> {
        let proto::Function { input, output, node, value_info, .. } = &function.proto;
        for (what, given, most) in [("in", call.input.len(), input.len()), ("out", call.output.len(), output.len())] {
            ensure!(given <= most, Graph, "it has {given} {what}puts, but the function that it calls has {most}");
        }
        self.charge(function.bytes)?;
        self.builder.open_block(&function.name(), false)?;
        for (position, name) in input.iter().enumerate() {
            if arguments.get(position).is_some_and(|given| !given.keyword && given.arg != Arg::None) {
                self.input(name)?;
            } else {
                scope.absent.insert(name.clone());
            }
        }
        self.nodes(node, value_info.iter(), &scope)?;
        let outputs = output.iter().take(call.output.len()).map(|name| self.operand(name, &scope));
        let outputs = outputs.collect::<Result<_>>().map_err(|error| error.at("an output of the function"))?;
        self.builder.close_block(outputs)
    }

    /// The graph in an attribute. With `sees_outer`, it may capture the values around its node.
    pub(super) fn subgraph(&mut self, message: &Bytes, role: &str, scope: &Scope, sees_outer: bool) -> Result<BlockId> {
        let graph: proto::Graph = decode(message)?;
        let name = if graph.name.is_empty() { role.into() } else { String::from_utf8_lossy(&graph.name) };
        self.builder.open_block(&name, sees_outer)?;
        let initializers = initializers(&graph, &mut self.tensors)?;
        for input in given_inputs(&graph, &initializers) {
            let value = self.input(&input.name)?;
            self.declare(value, input, scope)?;
        }
        for (name, tensor) in initializers {
            let value = self.define(&name)?;
            self.declare_weight(value, &tensor)?;
            self.builder.add_constant(value, tensor.clone())?;
            self.inner_weights.push((text(&name)?.into(), tensor));
        }
        let outputs = self.body(&graph, scope).map_err(|error| match error.kind() {
            crate::ErrorKind::Graph if !sees_outer => {
                err!(Unsupported, "{error} (a graph that is passed to a function cannot capture values)")
            }
            _ => error,
        })?;
        self.builder.close_block(outputs)
    }
}

/// Unlike a value's, a node's name may be any bytes. Checking for UTF-8 is far faster than the search for what to replace.
fn node_name(name: &[u8]) -> Arc<str> {
    str::from_utf8(name).map_or_else(|_| String::from_utf8_lossy(name).into(), Arc::from)
}

fn describe(position: usize, node: &proto::Node) -> String {
    let op = String::from_utf8_lossy(&node.op_type);
    match std::iter::once(&node.name).chain(&node.output).find(|name| !name.is_empty()) {
        Some(name) => format!("node {position} ({}, {op})", String::from_utf8_lossy(name)),
        None => format!("node {position} ({op})"),
    }
}
