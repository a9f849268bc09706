//! Turns the JSON's graph into the IR's, with a declared fact for every value that the file describes.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::abridge::Abridged;
use super::provenance;
use super::schema::{self, Argument, Named, Number, Subgraph};
use super::symbols::Symbols;
use crate::error::{Result, err};
use crate::ir::{self, Arg, DType, Fact, GraphBuilder, Metadata, NewNode, OpId, OpName, ValueId, ValueKind};

type Results = SmallVec<[Option<ValueId>; 2]>;

pub(super) struct Translator<'a, 's> {
    builder: &'s mut GraphBuilder,
    symbols: &'s mut Symbols<'a>,
    /// The text that everything here borrows from.
    json: &'a Abridged<'a>,
    operators: FxHashMap<Cow<'a, str>, OpId>,
    parameter_names: FxHashMap<Cow<'a, str>, Arc<str>>,
}

/// An integer past 64 bits, such as the largest uint64, is kept as nearly as a float can.
fn int(number: &Number) -> Arg {
    match *number {
        Number::Int(value) => Arg::Int(value),
        Number::Float(value) => Arg::Float(value),
    }
}

fn float(number: &Number) -> Arg {
    Arg::Float(number.float())
}

fn list<T>(items: &[T], each: impl FnMut(&T) -> Arg) -> Arg {
    Arg::List(items.iter().map(each).collect())
}

/// `collect` on results would lose the length, and allocate again and again.
fn try_map<T, U>(items: &[T], mut each: impl FnMut(&T) -> Result<U>) -> Result<Vec<U>> {
    let mut mapped = Vec::with_capacity(items.len());
    for item in items {
        mapped.push(each(item)?);
    }
    Ok(mapped)
}

impl<'a, 's> Translator<'a, 's> {
    pub(super) fn new(builder: &'s mut GraphBuilder, symbols: &'s mut Symbols<'a>, json: &'a Abridged<'a>) -> Self {
        Self { builder, symbols, json, operators: FxHashMap::default(), parameter_names: FxHashMap::default() }
    }

    /// Fills the builder's open block, and gives its outputs.
    pub(super) fn block(&mut self, graph: schema::Graph<'a>) -> Result<Vec<Arg>> {
        self.builder.reserve(graph.tensor_values.0.len() + graph.sym_int_values.0.len());
        self.define(&graph.inputs)?;
        // All results are defined first, so that a cycle is reported as one.
        let results = try_map(&graph.nodes, |node| self.define(&node.outputs))?;
        for input in &graph.inputs {
            let input = self.arg(input)?;
            self.builder.add_input(input);
        }
        self.declare(&graph)?;
        for (position, (node, results)) in graph.nodes.into_iter().zip(results).enumerate() {
            self.node(&node, results).map_err(|error| {
                let operator = OpName::from_torch(&node.target).to_string();
                error.within(crate::Location::Node { position, subgraph: None, name: String::new(), operator })
            })?;
        }
        try_map(&graph.outputs, |output| self.arg(output)).map_err(|error| error.at("the output"))
    }

    fn define(&mut self, arguments: &[Argument<'a>]) -> Result<Results> {
        let mut results = Results::new();
        for argument in arguments {
            argument.for_each_name(&mut |name| {
                results.push(name.map(|name| self.builder.define(name)).transpose()?);
                Ok(())
            })?;
        }
        Ok(results)
    }

    fn declare(&mut self, graph: &schema::Graph<'a>) -> Result<()> {
        for (name, meta) in graph.tensor_values.iter() {
            if let Some(value) = self.builder.find(name) {
                self.builder.declare(value, self.symbols.tensor(meta).map_err(|error| error.at(name))?)?;
            }
        }
        let scalars = [
            (DType::Int64, &graph.sym_int_values),
            (DType::Float64, &graph.sym_float_values),
            (DType::Bool, &graph.sym_bool_values),
        ];
        for (dtype, table) in scalars {
            for (name, entry) in table.iter() {
                if let Some(value) = self.builder.find(name) {
                    let expr = self.symbols.expr(entry).map_err(|error| error.at(name))?;
                    self.builder.declare(value, Arc::new(Fact::scalar(dtype, expr)))?;
                }
            }
        }
        graph.custom_obj_values.iter().try_for_each(|(name, _)| self.declare_opaque(name))
    }

    pub(super) fn declare_opaque(&mut self, name: &str) -> Result<()> {
        let value = self.builder.find(name);
        value.map_or(Ok(()), |value| self.builder.declare(value, Arc::new(Fact::of_kind(ValueKind::Opaque))))
    }

    fn node(&mut self, node: &schema::Node<'a>, outputs: Results) -> Result<()> {
        let op = match self.operators.get(&node.target.0) {
            Some(&known) => known,
            None => {
                let op = self.builder.operator(OpName::from_torch(&node.target))?;
                *self.operators.entry(node.target.0.clone()).or_insert(op)
            }
        };
        let arguments = try_map(&node.inputs, |input| {
            let name =
                self.parameter_names.entry(input.name.0.clone()).or_insert_with(|| Arc::from(&*input.name)).clone();
            Ok(ir::Argument { name, arg: self.arg(&input.arg)?, keyword: input.kind == Some(2) })
        })?;
        let first = outputs.iter().flatten().next().map(|&value| self.builder.graph()[value].name());
        let name = node.name.as_deref().filter(|&name| Some(name) != first).map(Arc::from);
        let metadata =
            node.metadata.map_or(Metadata::None, |text| Metadata::Encoded(self.json.keep(text), provenance::decode));
        self.builder.add_node(NewNode { op, name, arguments, outputs, metadata }).map(drop)
    }

    fn subgraph(&mut self, subgraph: &Subgraph<'a>) -> Result<Arg> {
        self.builder.open_block(&subgraph.name, false)?;
        let outputs = schema::parse(subgraph.graph.get()).and_then(|graph| self.block(graph));
        let block = outputs.and_then(|outputs| self.builder.close_block(outputs));
        block.map(Arg::Graph).map_err(|error| error.at(&*subgraph.name))
    }

    fn tensors(&self, all: &[Named<'a>]) -> Result<Arg> {
        Ok(Arg::List(try_map(all, |one| self.builder.lookup(&one.name).map(Arg::Value))?.into()))
    }

    fn arg(&mut self, argument: &Argument<'a>) -> Result<Arg> {
        let unknown =
            |what: &str, code: u32| err!(Unsupported, "{what} {code} is none that PyTorch 2.5 to 2.14 writes");
        Ok(match argument {
            Argument::Named(Named { name }) | Argument::Name(name) => Arg::Value(self.builder.lookup(name)?),
            Argument::None(_) => Arg::None,
            Argument::Int(number) => int(number),
            Argument::Float(number) => float(number),
            Argument::Bool(value) => Arg::Bool(*value),
            Argument::String(text) => Arg::Str(Arc::from(&**text)),
            Argument::Complex(number) => Arg::Complex(number.real.float(), number.imag.float()),
            Argument::Union(one) => self.arg(one)?,
            Argument::Unions(all) => Arg::List(try_map(all, |one| self.arg(one))?.into()),
            Argument::Tensors(all) => self.tensors(all)?,
            Argument::TensorLists(all) => Arg::List(try_map(all, |inner| self.tensors(inner))?.into()),
            Argument::Ints(all) => list(all, int),
            Argument::Floats(all) => list(all, float),
            Argument::Bools(all) => list(all, |&value| Arg::Bool(value)),
            Argument::Strings(all) => list(all, |text| Arg::Str(Arc::from(&**text))),
            Argument::IntLists(all) => list(all, |inner| list(inner, int)),
            Argument::FloatLists(all) => list(all, |inner| list(inner, float)),
            &Argument::DType(code) => Arg::DType(schema::dtype(code).ok_or_else(|| unknown("dtype", code))?),
            &Argument::Layout(code) => Arg::Layout(schema::layout(code).ok_or_else(|| unknown("layout", code))?),
            &Argument::MemoryFormat(code) => {
                Arg::MemoryFormat(schema::memory_format(code).ok_or_else(|| unknown("memory format", code))?)
            }
            Argument::Device(device) => Arg::Device(Box::new(ir::Device::from(&**device))),
            Argument::Operator(name) => Arg::Operator(Arc::from(&**name)),
            Argument::Graph(subgraph) => self.subgraph(subgraph)?,
            Argument::Map(all) => {
                Arg::Map(try_map(&all.0, |(key, one)| Ok((Arc::from(&**key), self.arg(one)?)))?.into())
            }
        })
    }
}
