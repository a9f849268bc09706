//! Declared types as facts. Only the dims of the model's inputs become symbols: any other name is a claim that nothing
//! binds, and is unknown.

use std::sync::Arc;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::proto::{self, decode};
use crate::error::{Result, err};
use crate::format::InputSymbol;
use crate::format::names::UniqueNames;
use crate::ir::{Fact, ValueKind};
use crate::limits::Limits;
use crate::ops::onnx::dtype_of;
use crate::sym::{self, Expr, is_identifier};

/// What converters write for a dim that has no name. Two such dims need not be equal.
const PLACEHOLDERS: [&str; 5] = ["", "?", "*", "-1", "None"];

/// A type with its wrappers taken off.
struct Declared {
    kind: ValueKind,
    tensor: proto::TensorType,
}

impl Declared {
    fn read(message: &Bytes, limits: &Limits) -> Result<Self> {
        let mut kind = ValueKind::Tensor;
        let mut declared = decode::<proto::Type>(message)?;
        let mut depth = 0_u64;
        while let Some(inner) = declared.sequence.as_ref().or(declared.optional.as_ref()) {
            depth += 1;
            limits.check_nesting_depth(depth)?;
            if declared.sequence.is_some() {
                kind = if kind == ValueKind::Tensor { ValueKind::Sequence } else { ValueKind::Opaque };
            }
            declared = decode(&inner.elem_type)?;
        }
        if kind == ValueKind::Opaque || declared.map.or(declared.opaque).or(declared.sparse_tensor).is_some() {
            return Ok(Self { kind: ValueKind::Opaque, tensor: proto::TensorType::default() });
        }
        let declared = Self { kind, tensor: declared.tensor.unwrap_or_default() };
        limits.check_rank(declared.dims().len())?;
        Ok(declared)
    }

    fn dims(&self) -> &[proto::Dim] {
        self.tensor.shape.as_ref().map_or(&[], |shape| &shape.dim)
    }

    /// `free` gives each dim that is not a number, from its axis and its name.
    fn fact(&self, mut free: impl FnMut(usize, Option<&[u8]>) -> Expr) -> Fact {
        let dims = self.dims().iter().enumerate();
        let dims = dims.map(|(axis, dim)| size_of(dim).map_or_else(|| free(axis, name_of(dim)), Expr::int));
        let shape = self.tensor.shape.is_some().then(|| dims.collect());
        Fact { kind: self.kind, dtype: dtype_of(self.tensor.elem_type.into()), shape, ..Fact::default() }
    }
}

fn size_of(dim: &proto::Dim) -> Option<i64> {
    dim.value.filter(|&size| size >= 0)
}

fn name_of(dim: &proto::Dim) -> Option<&[u8]> {
    (size_of(dim).is_none() && !PLACEHOLDERS.iter().any(|blank| dim.param == blank)).then_some(&dim.param)
}

/// A name for a symbol, made of the words in `text`.
fn identifier(text: &str) -> String {
    let text = text.replace('+', " plus ");
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let stem = words.collect::<Vec<_>>().join("_");
    if is_identifier(&stem) { stem } else { format!("dim_{stem}") }
}

pub(super) struct Types {
    limits: Limits,
    by_label: FxHashMap<Box<[u8]>, Expr>,
    /// Most values of a model share a few types.
    known: FxHashMap<(Bytes, bool), Arc<Fact>>,
    pub symbols: Vec<InputSymbol>,
    pub guards: Vec<Expr>,
}

impl Types {
    /// Gives the free dims of the inputs their symbols. The facts are those of the inputs, in order.
    pub(super) fn of_inputs(inputs: &[&proto::ValueInfo], limits: &Limits) -> Result<(Self, Vec<Arc<Fact>>)> {
        let (by_label, known, symbols, guards) = Default::default();
        let mut types = Self { limits: *limits, by_label, known, symbols, guards };
        let read = |input: &&proto::ValueInfo| {
            let place = || format!("input {:?}", String::from_utf8_lossy(&input.name));
            Declared::read(&input.type_proto, limits).map_err(|error| error.at(place()))
        };
        let declared: Vec<_> = inputs.iter().map(read).collect::<Result<_>>()?;
        let labels = declared.iter().flat_map(Declared::dims).filter_map(name_of);
        let mut names: UniqueNames = labels.filter_map(|label| str::from_utf8(label).ok()).collect();
        let mut facts = Vec::new();
        for (input, declared) in inputs.iter().zip(&declared) {
            facts.push(Arc::new(declared.fact(|axis, label| match declared.kind {
                ValueKind::Tensor => types.symbol(&input.name, axis, label, &mut names),
                // The members of a sequence may differ.
                _ => Expr::UNKNOWN,
            })));
        }
        types.guards = types.symbols.iter().filter_map(|symbol| types.guard(symbol)).collect();
        Ok((types, facts))
    }

    fn symbol(&mut self, input: &[u8], axis: usize, written: Option<&[u8]>, names: &mut UniqueNames) -> Expr {
        if let Some(known) = written.and_then(|label| self.by_label.get(label)) {
            return known.clone();
        }
        let label = written.map(|label| String::from_utf8_lossy(label).into_owned());
        let symbol = Expr::symbol(&match &label {
            Some(label) if is_identifier(label) => label.clone(),
            Some(label) => names.take(&identifier(label)),
            None => names.take(&identifier(&format!("{}_dim{axis}", String::from_utf8_lossy(input)))),
        });
        self.by_label.extend(written.map(|label| (label.into(), symbol.clone())));
        self.symbols.push(InputSymbol { symbol: symbol.clone(), label, example: None });
        symbol
    }

    /// What a name such as `past + seq` demands of its dim.
    fn guard(&self, dim: &InputSymbol) -> Option<Expr> {
        let label = dim.label.as_deref().filter(|label| !is_identifier(label))?;
        // Optimum gives a decoder's mask this name even when the model takes many tokens at once.
        if label == "past_sequence_length + 1" && self.by_label.contains_key(&b"sequence_length"[..]) {
            return None;
        }
        Some(dim.symbol.equals(self.expression(label)?)).filter(|guard| guard.as_int().is_none())
    }

    /// The text as a whole number that depends on the dims of the inputs, if it is one.
    fn expression(&self, text: &str) -> Option<Expr> {
        let mut resolve =
            |name: &str| self.by_label.get(name.as_bytes()).cloned().ok_or_else(|| err!(NotFound, "no such dim"));
        let expr = sym::parse(text, &self.limits, &mut resolve).ok()?;
        (expr.is_known() && !expr.is_float() && expr.term().is_some() && expr.range().max >= 0).then_some(expr)
    }

    fn dim(&self, name: &[u8]) -> Option<Expr> {
        // Exporters give thousands of dims a name of their own, such as `unk__7`, which is not worth parsing.
        let is_word = || name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let formula = || str::from_utf8(name).ok().filter(|_| !is_word());
        self.by_label.get(name).cloned().or_else(|| self.expression(formula()?))
    }

    /// The type of anything but an input of the model. A function does not see the names of the inputs' dims.
    pub(super) fn fact(&mut self, message: &Bytes, in_function: bool) -> Result<Arc<Fact>> {
        let key = (message.clone(), in_function);
        if let Some(known) = self.known.get(&key) {
            return Ok(known.clone());
        }
        let dim = |_, name: Option<&[u8]>| name.filter(|_| !in_function).and_then(|name| self.dim(name));
        let fact = Declared::read(message, &self.limits)?.fact(|axis, name| dim(axis, name).unwrap_or_default());
        Ok(self.known.entry(key).or_insert(Arc::new(fact)).clone())
    }
}
