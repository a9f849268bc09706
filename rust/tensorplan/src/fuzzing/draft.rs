//! What the generators of graphs share: choices read from the fuzzer's bytes, and a model under construction.

use std::sync::Arc;

use crate::format::{InputSymbol, Loaded, Program};
use crate::ir::*;
use crate::sym::{Expr, Origin, Range};
use crate::{Format, Limits, Model};

/// Numbers at which arithmetic is likeliest to go wrong.
const EXTREMES: [i64; 10] = [0, -1, -9, 65, 4097, 1 << 31, 1 << 40, 1 << 62, i64::MAX, i64::MIN];

/// Low enough that no input within them takes long.
pub(super) fn limits() -> Limits {
    Limits { nodes: 5000, inflated_bytes: 1 << 22, pickle_size: 50_000, ..Limits::default() }
}

/// One choice for each byte. Past the last byte, every choice is the first.
pub(super) struct Choices<'a>(&'a [u8]);

impl<'a> Choices<'a> {
    pub(super) fn new(data: &'a [u8]) -> Self {
        Self(data)
    }

    pub(super) fn take(&mut self, count: usize) -> &'a [u8] {
        self.0.split_off(..count.min(self.0.len())).unwrap()
    }

    pub(super) fn rest(self) -> &'a [u8] {
        self.0
    }

    pub(super) fn below(&mut self, end: usize) -> usize {
        let bytes = self.take(if end > 256 { 2 } else { 1 });
        bytes.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)) % end.max(1)
    }

    pub(super) fn one_in(&mut self, count: usize) -> bool {
        self.below(count) + 1 == count
    }

    pub(super) fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    pub(super) fn word(&mut self, words: &'static str) -> &'static str {
        self.pick(&words.split_ascii_whitespace().collect::<Vec<_>>())
    }

    pub(super) fn extreme(&mut self) -> i64 {
        self.pick(&EXTREMES)
    }

    /// Mostly a small one.
    pub(super) fn number(&mut self) -> i64 {
        if self.one_in(5) { self.extreme() } else { self.pick(&[1, 0, 2, 1, -1, 3, 2, 4, -2]) }
    }
}

pub(super) fn positional(arg: Arg) -> Argument {
    Argument { name: "".into(), arg, keyword: false }
}

pub(super) fn keyword(name: &str, arg: Arg) -> Argument {
    Argument { name: name.into(), arg, keyword: true }
}

/// A tensor of int64 or float32.
pub(super) fn tensor(dtype: DType, shape: &[i64], elements: &[i64]) -> Arc<Tensor> {
    let encode = |&element: &i64| match dtype {
        DType::Float32 => (element as f32).to_le_bytes().to_vec(),
        _ => element.to_le_bytes().to_vec(),
    };
    Arc::new(Tensor::from_bytes(dtype, shape, elements.iter().flat_map(encode).collect::<Vec<_>>()).unwrap())
}

pub(super) struct Draft {
    pub builder: GraphBuilder,
    pub onnx: bool,
    inputs: Vec<Spec<InputRole>>,
    symbols: Vec<InputSymbol>,
    weights: Vec<(Arc<str>, Weight)>,
}

impl Draft {
    pub(super) fn new(onnx: bool) -> Self {
        let builder = GraphBuilder::new(if onnx { Dialect::Onnx } else { Dialect::Aten }, &limits());
        Self { builder, onnx, inputs: Vec::new(), symbols: Vec::new(), weights: Vec::new() }
    }

    pub(super) fn symbol(&mut self, name: &str) -> Expr {
        let symbol = Expr::ranged(name, Range::new(0, i64::MAX), Origin::Input);
        if self.symbols.iter().all(|known| known.symbol != symbol) {
            self.symbols.push(InputSymbol { symbol: symbol.clone(), label: None, example: Some(3) });
        }
        symbol
    }

    pub(super) fn value(&mut self) -> ValueId {
        self.builder.define(&format!("v{}", self.builder.graph().values.len())).unwrap()
    }

    pub(super) fn name(&self, value: ValueId) -> Arc<str> {
        self.builder.graph()[value].name.clone()
    }

    pub(super) fn declare(&mut self, value: ValueId, fact: Fact) {
        let dense = !self.onnx && fact.is_tensor() && fact.strides.is_none();
        self.builder.declare(value, Arc::new(if dense { fact.contiguous() } else { fact })).unwrap();
    }

    /// An input of the block that is open.
    pub(super) fn parameter(&mut self) -> ValueId {
        let value = self.value();
        self.builder.add_input(Arg::Value(value));
        value
    }

    pub(super) fn input(&mut self, fact: Fact) -> ValueId {
        let value = self.parameter();
        let operand = if fact.is_tensor() { Operand::Tensor } else { Operand::Int }(self.name(value));
        self.inputs.push(Spec { role: InputRole::User, operand });
        self.declare(value, fact);
        value
    }

    pub(super) fn weight(&mut self, kind: WeightKind, tensor: Arc<Tensor>) -> ValueId {
        let value = self.parameter();
        let name = self.name(value);
        self.inputs.push(Spec { role: InputRole::Weight(kind, name.clone()), operand: Operand::Tensor(name.clone()) });
        self.declare(value, Fact::tensor(tensor.dtype(), tensor.shape().iter().copied()));
        self.builder.set_weight(value, tensor.clone(), self.onnx || kind == WeightKind::Constant).unwrap();
        self.weights.push((name, Weight { kind, tensor }));
        value
    }

    pub(super) fn node(&mut self, op: OpName, arguments: Vec<Argument>, results: usize) -> Vec<ValueId> {
        let results: Vec<_> = (0..results).map(|_| self.value()).collect();
        let (op, outputs) = (self.builder.operator(op).unwrap(), results.iter().copied().map(Some).collect());
        let node = NewNode { op, name: None, arguments, outputs, metadata: Metadata::None };
        self.builder.add_node(node).unwrap();
        results
    }

    pub(super) fn finish(self, outputs: &[(OutputRole, ValueId)]) -> Model {
        let spec =
            |(role, value): &(OutputRole, _)| Spec { role: role.clone(), operand: Operand::Tensor(self.name(*value)) };
        let specs = outputs.iter().map(spec).collect();
        let graph = self.builder.finish(outputs.iter().map(|output| Arg::Value(output.1)).collect()).unwrap();
        let program =
            Program { graph, signature: Signature::new(self.inputs, specs), symbols: self.symbols, guards: Vec::new() };
        let format = if self.onnx { Format::Onnx } else { Format::Pt2 };
        Model::new(Loaded::new(format, Some(program), self.weights.into_iter().collect()), None, limits())
    }
}
