//! Expressions as PyTorch reads them: in sympy's `srepr` for records, and as Python for guards.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::json::{Json, Object, float};
use crate::error::{Result, err};
use crate::format::{Changes, InputSymbol, Writing};
use crate::ir::{Fact, Graph, ValueKind};
use crate::sym::{Expr, Func, Symbol, Term};

pub(super) struct Sizes<'a> {
    inputs: FxHashMap<&'a str, &'a InputSymbol>,
    /// The symbols in the records of the file.
    recorded: FxHashSet<Arc<str>>,
    /// The text of the file's graph.
    source: &'a str,
    spellings: FxHashMap<Arc<str>, String>,
    /// The symbols that stand for what we cannot express. No input has them, so a reader takes them as unknown.
    stand_ins: FxHashMap<Expr, String>,
    /// The name of each stand-in, and the least that it can be.
    least: Vec<(String, Option<i64>)>,
    earlier_stand_ins: u64,
}

const STAND_IN: &str = "s_unknown_";

/// The highest number of a stand-in in a file that was saved before.
fn last_stand_in(source: &str) -> u64 {
    let numbers = source.split(STAND_IN).skip(1).filter_map(|rest| rest.split('\'').next()?.parse::<u32>().ok());
    numbers.max().unwrap_or(0).into()
}

/// What a stand-in is said to have been in the example. PyTorch needs a number, and treats 0 and 1 apart.
const STAND_IN_HINT: i64 = 2;

fn recorded_symbols(graph: &Graph) -> FxHashSet<Arc<str>> {
    let mut seen = FxHashSet::default();
    let mut names = FxHashSet::default();
    for declared in graph.values.iter().filter_map(|(_, value)| value.declared.as_ref()) {
        if seen.insert(Arc::as_ptr(declared)) {
            names.extend(declared.symbols().into_iter().map(|symbol| symbol.name));
        }
    }
    names
}

impl<'a> Sizes<'a> {
    pub(super) fn new(model: &'a Writing, source: &'a str) -> Self {
        let symbols = model.changes.iter().flat_map(|changes| &changes.symbols);
        Self {
            inputs: symbols.map(|(name, input)| (&**name, input)).collect(),
            recorded: model.original.filter(|_| model.changes.is_some()).map(recorded_symbols).unwrap_or_default(),
            source,
            spellings: FxHashMap::default(),
            stand_ins: FxHashMap::default(),
            least: Vec::new(),
            earlier_stand_ins: last_stand_in(source),
        }
    }

    /// An input symbol's name in the file. PyTorch takes `u...` and `z...` for other kinds of symbol, and a capitalised
    /// name could hide one of its functions.
    fn name(&self, name: &str) -> String {
        let mut written = name.to_owned();
        if !self.recorded.contains(name) && name.starts_with(|c: char| matches!(c, 'u' | 'z' | 'A'..='Z')) {
            while self.inputs.contains_key(&*written) {
                written.insert_str(0, "s_");
            }
        }
        written
    }

    fn symbol(&mut self, symbol: &Symbol) -> Option<String> {
        if let Some(known) = self.spellings.get(&symbol.name) {
            return Some(known.clone());
        }
        let spelling = if self.recorded.contains(&symbol.name) {
            // To sympy, a symbol with other assumptions is another symbol.
            let rest = self.source.get(self.source.find(&format!("Symbol('{}'", symbol.name))?..)?;
            rest.get(..=rest.find(')')?)?.to_owned()
        } else {
            let input = self.inputs.get(symbol.name()).filter(|_| !symbol.is_data_dependent())?;
            let positive = if input.symbol.range().min >= 0 { "positive=True, " } else { "" };
            format!("Symbol('{}', {positive}integer=True)", self.name(symbol.name()))
        };
        Some(self.spellings.entry(symbol.name.clone()).or_insert(spelling).clone())
    }

    fn call(&mut self, name: &str, operands: &[Expr], each: fn(&mut Self, &Expr) -> Option<String>) -> Option<String> {
        let operands: Option<Vec<_>> = operands.iter().map(|operand| each(self, operand)).collect();
        Some(format!("{name}({})", operands?.join(", ")))
    }

    fn integer(&mut self, expr: &Expr) -> Option<String> {
        if let Some(number) = expr.as_int() {
            return Some(format!("Integer({number})"));
        }
        match expr.term().filter(|_| expr.is_known() && !expr.is_float())? {
            Term::Symbol(symbol) => self.symbol(symbol),
            Term::Product(factors) => self.call("Mul", factors, Self::integer),
            Term::Sum(constant, terms) => {
                let mut parts = Vec::new();
                for (term, scale) in terms {
                    let term = self.integer(term)?;
                    parts.push(if *scale == 1 { term } else { format!("Mul(Integer({scale}), {term})") });
                }
                parts.extend((*constant != 0).then(|| format!("Integer({constant})")));
                Some(if parts.len() == 1 { parts.concat() } else { format!("Add({})", parts.join(", ")) })
            }
            Term::Call(func, operands) => {
                let name = match func {
                    Func::FloorDiv => "FloorDiv",
                    Func::Mod => "PythonMod",
                    Func::Min => "Min",
                    Func::Max => "Max",
                    Func::Pow => "PowByNatural",
                    _ => return None,
                };
                self.call(name, operands, Self::integer)
            }
        }
    }

    fn condition(&mut self, expr: &Expr) -> Option<String> {
        let Term::Call(func, operands) = expr.term()? else { return None };
        let name = match func {
            Func::And => return self.call("And", operands, Self::condition),
            Func::Or => return self.call("Or", operands, Self::condition),
            Func::IsZero => "Equality",
            Func::NotZero => "Unequality",
            Func::NotNegative => "GreaterThan",
            _ => return None,
        };
        Some(format!("{name}({}, Integer(0))", self.integer(operands.first()?)?))
    }

    fn new_stand_in(&mut self, least: Option<i64>) -> String {
        let name = format!("{STAND_IN}{}", self.earlier_stand_ins + self.least.len() as u64 + 1);
        let spelling = format!("Symbol('{name}', integer=True)");
        self.least.push((name, least));
        spelling
    }

    /// Equal expressions get the same stand-in. So do all that are just unknown, if they are `alike`.
    fn sym_int(&mut self, expr: &Expr, least: Option<i64>, alike: bool) -> Value {
        if let Some(number) = expr.as_int() {
            return json!({"as_int": number});
        }
        let at_example = expr.substitute(&|symbol| Some(self.inputs.get(symbol.name())?.example?.into()));
        let (text, hint) = match self.integer(expr) {
            Some(text) => (text, at_example.as_int()),
            None if expr.is_missing() && !alike => (self.new_stand_in(least), Some(STAND_IN_HINT)),
            None => {
                let text = self.stand_ins.get(expr).cloned().unwrap_or_else(|| self.new_stand_in(least));
                self.stand_ins.insert(expr.clone(), text.clone());
                (text, Some(STAND_IN_HINT))
            }
        };
        json!({"as_expr": {"expr_str": text, "hint": hint.map(|hint| json!({"as_int": hint}))}})
    }

    pub(super) fn int(&mut self, expr: &Expr) -> Value {
        self.sym_int(expr, (expr.range().min >= 0).then_some(0), false)
    }

    pub(super) fn dim(&mut self, expr: &Expr) -> Value {
        self.sym_int(expr, Some(0), false)
    }

    /// All that are unknown share one symbol, since each new one slows PyTorch's loading.
    pub(super) fn stride(&mut self, expr: &Expr) -> Value {
        self.sym_int(expr, Some(0), true)
    }

    /// PyTorch reads no offset, and warns of a range whose symbol it has not seen. So this stand-in has none.
    pub(super) fn offset(&mut self, expr: &Expr) -> Value {
        match self.integer(expr) {
            Some(_) => self.stride(expr),
            None => json!({"as_expr": {"expr_str": format!("Symbol('{STAND_IN}0', integer=True)"), "hint": null}}),
        }
    }

    pub(super) fn bool(&mut self, expr: &Expr) -> Value {
        if let Some(holds) = expr.as_bool() {
            return json!({"as_bool": holds});
        }
        let text =
            self.condition(expr).unwrap_or_else(|| format!("Unequality({}, Integer(0))", self.new_stand_in(None)));
        json!({"as_expr": {"expr_str": text, "hint": null}})
    }

    pub(super) fn float(&mut self, expr: &Expr) -> Value {
        if let Some(number) = expr.as_f64() {
            return json!({"as_float": float(number)});
        }
        let text = format!("ToFloat({})", self.new_stand_in(None));
        json!({"as_expr": {"expr_str": text, "hint": null}})
    }

    /// Takes the symbols that an edit has done away with out of the ranges, and adds those that it has brought.
    pub(super) fn update_ranges(&self, ranges: &mut Object, model: &Writing, changes: &Changes) {
        let kept = recorded_symbols(model.graph);
        let is_gone =
            |word: &str| self.recorded.contains(word) && !self.inputs.contains_key(word) && !kept.contains(word);
        ranges.retain(|key| !key.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(is_gone));
        for symbol in self.new_symbols(changes) {
            let end = |end: i64| (end != i64::MIN && end != i64::MAX).then_some(end);
            let range = json!({"min_val": end(symbol.range.min), "max_val": end(symbol.range.max)});
            ranges.set(&self.name(symbol.name()), range);
        }
        self.least.iter().for_each(|(name, least)| ranges.set(name, json!({"min_val": least, "max_val": null})));
    }

    fn new_symbols<'c>(&self, changes: &'c Changes) -> Vec<&'c Symbol> {
        let symbols = changes.symbols.values().filter_map(|input| input.symbol.as_symbol());
        symbols.filter(|symbol| !self.recorded.contains(&symbol.name)).collect()
    }

    /// The guards that the file did not have. They name the inputs by their place in the flattened call.
    pub(super) fn new_guards<'j>(&self, model: &Writing, changes: &Changes) -> Result<Vec<Json<'j>>> {
        let mut numbers = Vec::new();
        for (place, operand) in model.signature.passed().enumerate() {
            let input = operand.name().and_then(|name| changes.inputs.get(&model.graph.root().find(name)?));
            let path = format!("L['flat_args'][{place}]");
            match input {
                Some(Fact { kind: ValueKind::Scalar, .. }) => numbers.extend(input.map(|fact| (fact.item(), path))),
                _ => {
                    let dims = input.and_then(|fact| fact.shape()).unwrap_or_default().iter().cloned();
                    numbers.extend(dims.enumerate().map(|(axis, dim)| (dim, format!("{path}.size()[{axis}]"))));
                }
            }
        }
        numbers.sort_by_key(|(dim, _)| dim.as_symbol().is_none());
        let path_of = |symbol: &Symbol| {
            let mut own =
                numbers.iter().filter(|(dim, _)| matches!(dim.symbols()[..], [only] if only.name == symbol.name));
            own.find_map(|(dim, path)| match dim.linear_in(symbol.name())? {
                (1, rest) if rest == 0 => Some(path.clone()),
                (scale, rest) => Some(format!("(({path} - ({rest}))//({scale}))")),
            })
        };
        let code = |guard: &Expr| match guard.symbols().into_iter().find(|symbol| path_of(symbol).is_none()) {
            Some(lost) => {
                Err(err!(Unsupported, "the guard {guard} cannot be saved: no input's size gives {}", lost.name()))
            }
            None => Ok(guard.show(&|symbol| path_of(symbol).unwrap_or_default())),
        };
        // PyTorch enforces no minimum of 2 or less.
        let low = self.new_symbols(changes).into_iter().filter(|symbol| (1..=2).contains(&symbol.range.min));
        let minimums = low.filter_map(|symbol| Some(Ok(format!("{} >= {}", path_of(symbol)?, symbol.range.min))));
        let all = changes.new_guards.iter().map(|guard| code(guard)).chain(minimums);
        all.map(|text| Ok(json!(text?).into())).collect()
    }
}
