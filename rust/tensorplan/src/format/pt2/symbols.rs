//! A program's symbols, and the facts that its value tables state in them. A symbol that the inputs use is fixed by
//! them, `uN` depends on data, and any other has no value that we could learn. Each distinct text is parsed once.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde_json::value::RawValue;

use super::abridge::Abridged;
use super::schema::{self, Bounds, ExportedProgram, Number, Symbolic, TensorMeta};
use crate::error::{ErrorKind, Result, ensure};
use crate::format::InputSymbol;
use crate::ir::{Device, Dims, Fact, Layout, Signature, Traced};
use crate::limits::Limits;
use crate::sym::{self, Expr, Origin, Range};

pub(super) struct Symbols<'a> {
    json: &'a Abridged<'a>,
    limits: Limits,
    ignores_autocast: bool,
    recorded: FxHashMap<Box<str>, Range>,
    inputs: IndexMap<Box<str>, InputSymbol, FxBuildHasher>,
    expressions: FxHashMap<Cow<'a, str>, Expr>,
    tensors: FxHashMap<&'a str, Arc<Fact>>,
}

/// The recorded range. PyTorch writes no bound as null or as a number next to the end of 64 bits.
pub(super) fn range_of(bounds: &Bounds) -> Range {
    let min = bounds.min_val.map(Number::saturated).filter(|&min| min > i64::MIN + 2);
    let max = bounds.max_val.map(Number::saturated).filter(|&max| max < i64::MAX - 1);
    Range::new(min.unwrap_or(i64::MIN), max.unwrap_or(i64::MAX))
}

/// Export treats sizes of 0 and 1 apart, and so records a minimum of 2 that PyTorch does not enforce.
pub(super) fn enforced_for_size(range: Range) -> Range {
    Range::new(if range.min <= 2 { 0 } else { range.min }, range.max)
}

fn is_unbacked(name: &str) -> bool {
    name.strip_prefix('u').is_some_and(|number| number.parse::<u64>().is_ok())
}

fn parse(text: &str, limits: &Limits, resolve: &mut dyn FnMut(&str) -> Expr) -> Result<Expr> {
    match sym::parse(text, limits, &mut |name| Ok(resolve(name))) {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Expr::UNKNOWN),
        parsed => parsed,
    }
}

/// The value of the one symbol in `expr` at which it is `target`, if `expr` is linear.
fn solve(expr: &Expr, target: i64) -> Option<i64> {
    let at = |value: i64| expr.substitute(&|_| Some(Expr::int(value))).as_int();
    let start = expr.symbols().first()?.range.min.max(0);
    let slope = at(start.checked_add(1)?)?.checked_sub(at(start)?)?;
    let value = target.checked_sub(at(start)?)?.checked_div(slope)?.checked_add(start)?;
    (at(value)? == target).then_some(value)
}

impl<'a> Symbols<'a> {
    pub(super) fn new(
        program: &ExportedProgram<'a>,
        json: &'a Abridged<'a>,
        signature: &Signature,
        limits: &Limits,
    ) -> Result<Self> {
        let mut recorded = FxHashMap::default();
        for (key, bounds) in program.range_constraints.iter() {
            let range = range_of(bounds);
            ensure!(range.min <= range.max, Format, "the range of {key} is empty: {} to {}", range.min, range.max);
            recorded.insert(key.into(), range);
        }
        let (inputs, expressions, tensors) = Default::default();
        let ignores_autocast = program.torch_version.as_ref().is_some_and(|version| version.starts_with("2.5."));
        let mut symbols = Self { json, limits: *limits, ignores_autocast, recorded, inputs, expressions, tensors };

        let graph = &program.graph_module.graph;
        let passed: FxHashSet<&str> = signature.user_inputs().collect();
        let mut metas = FxHashMap::default();
        for (name, meta) in graph.tensor_values.iter().filter(|value| passed.contains(value.0)) {
            metas.insert(name, schema::parse::<TensorMeta<'_>>(json.restore(meta)).map_err(|error| error.at(name))?);
        }
        let integers: FxHashMap<_, _> = graph.sym_int_values.iter().filter(|value| passed.contains(value.0)).collect();
        let metas: Vec<_> = signature.user_inputs().filter_map(|name| metas.remove(name)).collect();
        let sizes = metas.iter().flat_map(|meta| &meta.sizes);
        let layouts = metas.iter().flat_map(|meta| meta.strides.iter().chain([&meta.storage_offset]));
        let integers = signature.user_inputs().filter_map(|name| integers.get(name).copied());
        let mut hints = Vec::new();
        for (entry, is_size) in sizes.chain(layouts).map(|size| (size, true)).chain(integers.map(|int| (int, false))) {
            if let Symbolic::Expr { expr_str, hint } = entry {
                let expr = parse(expr_str, limits, &mut |name| symbols.input(name, is_size))?;
                hints.extend(hint.as_ref().and_then(|hint| hint.as_int).map(|hint| (expr, hint.saturated())));
            }
        }
        symbols.learn_examples(hints);
        Ok(symbols)
    }

    fn input(&mut self, name: &str, is_size: bool) -> Expr {
        if !sym::is_identifier(name) {
            return Expr::UNKNOWN;
        }
        let range = self.recorded.get(name).copied().unwrap_or(Range::ANY);
        let range = if is_size && range.max >= 0 { enforced_for_size(range) } else { range };
        let new = || InputSymbol { symbol: Expr::ranged(name, range, Origin::Input), label: None, example: None };
        self.inputs.entry(name.into()).or_insert_with(new).symbol.clone()
    }

    /// Bare symbols go first, so that a dim such as `s0 + s1` is left with one symbol to solve for.
    fn learn_examples(&mut self, mut hints: Vec<(Expr, i64)>) {
        hints.sort_by_key(|(expr, _)| expr.size());
        for (expr, hint) in hints {
            let open = self.at_example(&expr);
            if let [symbol] = open.symbols()[..]
                && let Some(input) = self.inputs.get_mut(symbol.name())
            {
                input.example = solve(&open, hint).filter(|&value| symbol.range.contains(value));
            }
        }
    }

    /// `expr` at the sizes that the model was exported with, as far as they are known.
    pub(super) fn at_example(&self, expr: &Expr) -> Expr {
        expr.substitute(&|symbol| self.inputs.get(symbol.name())?.example.map(Expr::int))
    }

    pub(super) fn into_inputs(self) -> Vec<InputSymbol> {
        self.inputs.into_values().collect()
    }

    pub(super) fn parse(&self, text: &str) -> Result<Expr> {
        parse(text, &self.limits, &mut |name| match self.inputs.get(name) {
            Some(input) => input.symbol.clone(),
            None if is_unbacked(name) => {
                Expr::ranged(name, self.recorded.get(name).copied().unwrap_or(Range::ANY), Origin::Data)
            }
            None => Expr::UNKNOWN,
        })
    }

    pub(super) fn expr(&mut self, entry: &Symbolic<'a>) -> Result<Expr> {
        let text = match entry {
            Symbolic::Int(value) => return Ok(Expr::int(*value)),
            Symbolic::Other(value) => return Ok(Expr::float(value.float())),
            Symbolic::Expr { expr_str, .. } => &expr_str.0,
        };
        if let Some(known) = self.expressions.get(text) {
            return Ok(known.clone());
        }
        let expr = self.parse(text)?;
        self.expressions.insert(text.clone(), expr.clone());
        Ok(expr)
    }

    fn dims(&mut self, entries: &[Symbolic<'a>]) -> Result<Dims> {
        self.limits.check_rank(entries.len())?;
        entries.iter().map(|entry| self.expr(entry)).collect()
    }

    pub(super) fn tensor(&mut self, meta: &'a RawValue) -> Result<Arc<Fact>> {
        let text = meta.get();
        if let Some(known) = self.tensors.get(text) {
            return Ok(known.clone());
        }
        let meta: TensorMeta<'a> = schema::parse(self.json.restore(meta))?;
        let mut fact = Fact::tensor(schema::dtype(meta.dtype), self.dims(&meta.sizes)?);
        let device = Device::from(&meta.device);
        fact.traced = Some(Arc::new(Traced { device, ignores_autocast: self.ignores_autocast }));
        fact.sparse = schema::layout(meta.layout) != Some(Layout::Strided);
        if !fact.sparse {
            fact = fact.with_layout(self.dims(&meta.strides)?, self.expr(&meta.storage_offset)?);
        }
        Ok(self.tensors.entry(text).or_insert(Arc::new(fact)).clone())
    }
}
