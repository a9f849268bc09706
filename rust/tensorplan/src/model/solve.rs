//! From what a user gives to a value for each symbol. Every given size and every equality in the guards is an equation;
//! symbols are eliminated one at a time, and then everything is checked again with the values found.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use wildmatch::WildMatch;

use super::interface::{Input, Interface};
use super::{Bindings, Size};
use crate::error::{Result, bail, ensure, err, listing};
use crate::ir::{Arg, DType, Fact, ValueId, ValueKind, show_dims};
use crate::limits::Limits;
use crate::plan::BoundSizes;
use crate::shapes::SymbolValues;
use crate::sym::{Expr, Origin, Range, Symbol, is_identifier, parse};

/// What becomes of a symbol that nothing fixes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// It is the example's. Every size ends as a number.
    Numbers,
    /// It stays a symbol if a range was given for it, and else is the example's.
    Ranges,
    /// It stays a symbol; as a dim, one of at least 1.
    Symbols,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Solution {
    /// Every symbol and variable, as a number or in terms of the symbols that stay.
    pub values: SymbolValues,
    /// Facts of inputs that symbols cannot express: a shape where the file has no rank, an ONNX input's value.
    pub facts: Vec<(ValueId, Fact)>,
    pub bounds: Vec<(String, Expr)>,
    pub from_example: Vec<Arc<str>>,
    /// The user's conditions that depend on symbols that stay.
    pub conditions: Vec<Expr>,
}

/// Where the user gave a size: for an axis of an input, with all the sizes given for that input, or for a name.
#[derive(Clone, Copy)]
enum Given<'a> {
    Axis(&'a Input, usize, &'a [Size]),
    Name(&'a str),
}

struct Solver<'a> {
    interface: &'a Interface,
    limits: &'a Limits,
    earlier: Option<&'a SymbolValues>,
    /// What the model has there, and what the user gave for it.
    equations: Vec<(Expr, Expr, Given<'a>)>,
    ranges: Vec<(Expr, Range, Given<'a>)>,
    variables: Vec<Expr>,
    /// The places of the values found so far that are not numbers.
    open: Vec<usize>,
    solution: Solution,
}

impl Interface {
    pub(super) fn solve(&self, bindings: &Bindings, goal: Goal, limits: &Limits) -> Result<Solution> {
        Solver::new(self, limits, None).run(bindings, goal)
    }

    /// Numbers for the symbols that `ranged` left open. What it fixed or related need not be given again, and its
    /// variables can be named.
    pub(super) fn solve_from(&self, bindings: &Bindings, ranged: &Solution, limits: &Limits) -> Result<Solution> {
        Solver::new(self, limits, Some(&ranged.values)).run(bindings, Goal::Numbers)
    }

    /// A solution in numbers, as a plan records it.
    pub(super) fn bound_sizes(&self, solution: &Solution) -> BoundSizes {
        let mut sizes = BoundSizes::default();
        for input in &self.inputs {
            let fact = input.fact.map(&mut |expr| solution.values.apply(expr));
            let given = solution.facts.iter().filter(|given| given.0 == input.value).map(|given| &given.1);
            let mut facts = given.chain([&fact]);
            sizes.shapes.extend(
                facts
                    .clone()
                    .filter(|_| fact.is_tensor())
                    .find_map(Fact::static_shape)
                    .map(|shape| (input.name.clone(), shape)),
            );
            sizes.ints.extend(facts.find_map(|fact| fact.item().as_int()).map(|value| (input.name.clone(), value)));
        }
        sizes.dims.extend(solution.values.0.iter().filter_map(|(name, value)| Some((name.clone(), value.as_int()?))));
        sizes
            .bounds
            .extend(solution.bounds.iter().filter_map(|(name, most)| Some((name.as_str().into(), most.as_int()?))));
        sizes.from_example =
            solution.from_example.iter().filter_map(|name| Some(self.symbols.0.get(name)?.label.clone())).collect();
        sizes
    }

    fn matching<'a>(&'a self, pattern: &str) -> Result<Vec<&'a Input>> {
        if let Some(input) = self.input(pattern) {
            return Ok(vec![input]);
        }
        let matcher = WildMatch::new(pattern);
        let found: Vec<_> = self.inputs.iter().filter(|input| matcher.matches(&input.name)).collect();
        let problem = if pattern.contains(['*', '?']) { "no input matches the pattern" } else { "no input is called" };
        ensure!(
            !found.is_empty(),
            Binding,
            "{problem} {pattern:?}; the inputs are {}",
            listing(self.inputs.iter().map(|input| &input.name))
        );
        Ok(found)
    }
}

impl<'a> Solver<'a> {
    fn new(interface: &'a Interface, limits: &'a Limits, earlier: Option<&'a SymbolValues>) -> Self {
        let (equations, ranges, variables, open, solution) = Default::default();
        Self { interface, limits, earlier, equations, ranges, variables, open, solution }
    }

    fn run(mut self, bindings: &'a Bindings, goal: Goal) -> Result<Solution> {
        self.gather(bindings, goal)?;
        self.eliminate();
        if goal != Goal::Symbols {
            self.take_examples()?;
        }
        if goal != Goal::Numbers {
            self.narrow(goal);
        }
        self.check(goal)?;
        let mut solution = self.solution;
        solution.bounds.iter_mut().for_each(|bound| bound.1 = solution.values.apply(&bound.1));
        solution.facts.iter_mut().for_each(|fact| fact.1 = fact.1.map(&mut |expr| solution.values.apply(expr)));
        Ok(solution)
    }

    fn named(&mut self, name: &str) -> Result<Expr> {
        let known = self.interface.symbols.find(name).map(|described| described.symbol.clone());
        ensure!(
            known.is_some() || is_identifier(name),
            Usage,
            "{name:?} is neither a dim of the model nor a name for a variable"
        );
        let variable = known.unwrap_or_else(|| Expr::ranged(name, Range::ANY, Origin::Input));
        if !self.variables.contains(&variable) {
            self.variables.push(variable.clone());
        }
        Ok(variable)
    }

    fn expression(&mut self, size: &Size) -> Result<Expr> {
        match size {
            Size::Fixed(value) => Ok(Expr::int(*value)),
            Size::Range(..) => bail!(Usage, "a range cannot stand here"),
            Size::Text(text) if self.interface.symbols.find(text).is_some() => self.named(text),
            Size::Text(text) => {
                let parsed = parse(text, self.limits, &mut |name| self.named(name));
                let whole = parsed.and_then(|size| {
                    if size.is_float() { Err(err!(Usage, "it is not a whole number")) } else { Ok(size) }
                });
                let size = whole.map_err(|error| {
                    if error.kind() == crate::ErrorKind::Overflow {
                        error
                    } else {
                        err!(Usage, "{text:?} is not a size: {error}")
                    }
                })?;
                size.fault().map_or(Ok(size), |error| Err(error.at(text)))
            }
        }
    }

    fn give(&mut self, model: Expr, size: &Size, given: Given<'a>, goal: Goal) -> Result<()> {
        if let &Size::Range(least, most) = size {
            ensure!(
                goal != Goal::Numbers,
                Usage,
                "a range of sizes is for a dynamic plan; here each size must be one number"
            );
            ensure!(least <= most, Usage, "the range {size} is empty");
            self.ranges.push((model, Range::new(least, most), given));
        } else {
            let size = self.expression(size)?;
            self.equations.push((model, size, given));
        }
        Ok(())
    }

    fn gather(&mut self, bindings: &'a Bindings, goal: Goal) -> Result<()> {
        for (pattern, sizes) in &bindings.shapes {
            for input in self.interface.matching(pattern)? {
                let name = &input.name;
                ensure!(
                    input.fact.is_tensor(),
                    Binding,
                    "{name} is not a tensor; give an integer input with --value {name}=N"
                );
                let Some(dims) = input.fact.shape() else {
                    let dims = sizes.iter().map(|size| self.expression(size)).collect::<Result<Vec<_>>>()?;
                    self.solution.facts.push((input.value, Fact::tensor(None, dims)));
                    continue;
                };
                let shown = || show_dims(&dims.iter().map(|dim| self.interface.symbols.show(dim)).collect::<Vec<_>>());
                ensure!(
                    dims.len() == sizes.len(),
                    Binding,
                    "{name} has rank {}, with shape {}, but the shape given has rank {}",
                    dims.len(),
                    shown(),
                    sizes.len()
                );
                for (axis, (dim, size)) in dims.iter().zip(sizes).enumerate() {
                    self.give(dim.clone(), size, Given::Axis(input, axis, sizes), goal)?;
                }
            }
        }
        for (pattern, size) in &bindings.values {
            if let Some((name, fixed)) = self.interface.constants.iter().find(|constant| *constant.0 == **pattern) {
                let same = matches!((fixed, size), (Arg::Int(a), Size::Fixed(b)) if a == b)
                    || matches!((fixed, size), (&Arg::Bool(a), &Size::Fixed(b)) if i64::from(a) == b);
                ensure!(same, Binding, "{name} is {size}, but the model was exported with {name} fixed to {fixed:?}");
                continue;
            }
            for input in self.interface.matching(pattern)? {
                let Input { name, value, fact } = input;
                let holds_one = fact.numel() == 1
                    && fact.strides.is_none()
                    && fact.dtype.is_some_and(|dtype| dtype.is_integer() || dtype == DType::Bool);
                if fact.kind == ValueKind::Scalar {
                    self.give(fact.item(), size, Given::Axis(input, 0, std::slice::from_ref(size)), goal)?;
                } else {
                    ensure!(holds_one, Binding, "{name} is a tensor, {fact}: give its shape, as in --shape {name}=4,8");
                    let contents = [self.expression(size)?];
                    self.solution.facts.push((*value, Fact::default().with_contents(contents)));
                }
            }
        }
        for (name, most) in &bindings.bounds {
            let most = self.expression(most)?;
            self.solution.bounds.push((name.clone(), most));
        }
        let mentioned = |solver: &Self, name: &str| {
            solver.earlier.is_some_and(|earlier| earlier.0.contains_key(name))
                || solver.variables.iter().any(|variable| variable.to_string() == name)
        };
        let mut waiting: Vec<_> = bindings.dims.iter().collect();
        while let Some(ready) =
            waiting.iter().position(|dim| self.interface.symbols.find(&dim.0).is_some() || mentioned(self, &dim.0))
        {
            let (name, size) = waiting.remove(ready);
            let variable = self.named(name)?;
            self.give(variable, size, Given::Name(name), goal)?;
        }
        let dims = || {
            listing(self.interface.symbols.0.iter().map(|(name, described)| {
                if **name == described.label { name.to_string() } else { format!("{name} ({})", described.label) }
            }))
        };
        waiting.first().map_or(Ok(()), |(name, _)| {
            bail!(
                Binding,
                "{name:?} is neither a variable in the shapes given nor a symbol of the model, which has {}",
                dims()
            )
        })
    }

    fn assign(&mut self, name: Arc<str>, value: Expr) {
        let values = &mut self.solution.values.0;
        for &index in &self.open {
            let old = &mut values[index];
            *old = old.substitute(&|symbol| (symbol.name == name).then(|| value.clone()));
        }
        self.open.extend(value.term().map(|_| values.len()));
        values.insert(name, value);
    }

    /// The symbols that must stay open, because a range was given for them.
    fn ranged(&self) -> FxHashSet<Arc<str>> {
        let now: Vec<Expr> = self.ranges.iter().map(|range| self.solution.values.apply(&range.0)).collect();
        now.iter().flat_map(Expr::symbols).map(|symbol| symbol.name.clone()).collect()
    }

    /// The best symbol to solve `gap == 0` for, and its value.
    fn pivot(&self, gap: &Expr) -> Option<(Arc<str>, Expr)> {
        let (ranged, symbols) = (self.ranged(), &self.interface.symbols.0);
        let solved = gap.symbols().into_iter().filter_map(|symbol: &Symbol| {
            let (scale, rest) = gap.linear_in(symbol.name())?;
            let place = symbols.get_index_of(&symbol.name);
            let exact = (-&rest).exact_div(&scale.into());
            let value =
                exact.or_else(|| (place.is_none() || rest.term().is_none()).then(|| (-rest).floor_div(scale)))?;
            // Variables go first, then symbols that no input has; a sum reads better than a difference.
            let in_inputs = self.interface.uses(symbol.name());
            let cost = (
                place.is_some(),
                in_inputs,
                ranged.contains(&symbol.name),
                value.range().min < 0,
                std::cmp::Reverse(place),
            );
            Some((cost, symbol.name.clone(), value))
        });
        solved.min_by_key(|solved| solved.0).map(|solved| (solved.1, solved.2))
    }

    fn eliminate(&mut self) {
        let mut gaps = Vec::new();
        for index in 0..self.equations.len() {
            let (model, given, _) = &self.equations[index];
            match model
                .as_symbol()
                .filter(|symbol| given.term().is_none() && !self.solution.values.0.contains_key(&symbol.name))
            {
                Some(symbol) => self.assign(symbol.name.clone(), given.clone()),
                None => gaps.push(model - given),
            }
        }
        gaps.extend_from_slice(&self.interface.equalities);
        for (name, value) in self.earlier.iter().flat_map(|earlier| &earlier.0) {
            if value.as_symbol().is_none_or(|symbol| symbol.name != *name) {
                let own =
                    self.interface.symbols.0.get(name).map_or_else(
                        || Expr::ranged(name.clone(), Range::ANY, Origin::Input),
                        |own| own.symbol.clone(),
                    );
                let value =
                    value.substitute(&|symbol| Some(self.interface.symbols.0.get(&symbol.name)?.symbol.clone()));
                gaps.push(own - value);
            }
        }
        loop {
            gaps.iter_mut().for_each(|gap| *gap = self.solution.values.apply(gap));
            gaps.retain(|gap| gap.term().is_some());
            // An equation in one symbol goes first, since it needs no division of expressions.
            let alone = gaps.iter().filter(|gap| gap.symbols().len() == 1);
            let Some((name, value)) = alone.chain(&gaps).find_map(|gap| self.pivot(gap)) else { return };
            self.assign(name, value);
        }
    }

    fn take_examples(&mut self) -> Result<()> {
        let ranged = self.ranged();
        for variable in &self.variables {
            let value = self.solution.values.apply(variable);
            let bound = value.symbols().iter().all(|symbol| ranged.contains(&symbol.name));
            ensure!(bound, Binding, "the variable {variable} is not bound: pass --dim {variable}=N");
        }
        let examples = self.earlier.is_none();
        for (name, described) in self.interface.symbols.0.iter().filter(|_| examples) {
            if let Some(example) =
                described.example.filter(|_| !self.solution.values.0.contains_key(name) && !ranged.contains(name))
            {
                self.assign(name.clone(), example.into());
                self.solution.from_example.push(name.clone());
                self.eliminate();
            }
        }
        for input in &self.interface.inputs {
            let dims: Vec<Expr> = input.numbers().iter().map(|dim| self.solution.values.apply(dim)).collect();
            if let Some(symbol) = dims.iter().flat_map(Expr::symbols).find(|symbol| !ranged.contains(&symbol.name)) {
                let (name, label) = (&input.name, self.interface.symbols.label(symbol));
                let pattern = dims
                    .iter()
                    .map(|dim| if dim.term().is_some() { "N".into() } else { dim.to_string() })
                    .collect::<Vec<_>>()
                    .join(",");
                let flag = if input.fact.is_tensor() { "--shape" } else { "--value" };
                bail!(
                    Binding,
                    "the size {label} is not bound: pass {flag} {name}={pattern} or --dim {}=N",
                    symbol.name()
                );
            }
        }
        Ok(())
    }

    /// Gives each symbol that stays the narrowest range that the conditions on it alone allow.
    fn narrow(&mut self, goal: Goal) {
        let interface = self.interface;
        let given = self.ranges.iter().flat_map(|(model, range, _)| [model.ge(range.min), model.le(range.max)]);
        let own = interface.symbols.0.values().flat_map(Interface::range_guards);
        let conditions: Vec<Expr> = given
            .chain(own)
            .chain(interface.guards.iter().cloned())
            .map(|condition| self.solution.values.apply(&condition))
            .collect();
        let mut on_symbol = rustc_hash::FxHashMap::<Arc<str>, Vec<&Expr>>::default();
        for condition in &conditions {
            if let [symbol] = condition.symbols()[..] {
                on_symbol.entry(symbol.name.clone()).or_default().push(condition);
            }
        }
        let mut narrowed = SymbolValues::default();
        for (name, described) in
            interface.symbols.0.iter().filter(|entry| !self.solution.values.0.contains_key(entry.0))
        {
            let mut range = described.symbol.range();
            if goal == Goal::Symbols && interface.is_size(name) {
                range.min = range.min.max(1).min(range.max);
            }
            on_symbol
                .get(name)
                .into_iter()
                .flatten()
                .for_each(|condition| range = without_false_ends(condition, range));
            narrowed.0.insert(name.clone(), symbol_in(name, range));
        }
        self.solution.values.0.values_mut().for_each(|value| *value = narrowed.apply(value));
        self.solution.values.0.extend(narrowed.0);
    }

    fn check(&mut self, goal: Goal) -> Result<()> {
        let (interface, values) = (self.interface, &self.solution.values);
        let now = |size: &Size| match size {
            Size::Text(text) => {
                values.0.get(text.as_str()).filter(|value| value.term().is_none()).map_or(text.clone(), Expr::to_string)
            }
            other => other.to_string(),
        };
        let refuse = |model: &Expr, given: Given, size: String| {
            let (wanted, value) = (interface.symbols.show(model), interface.symbols.show(&values.apply(model)));
            let (input, axis, sizes) = match given {
                Given::Axis(input, axis, sizes) => (input, axis, sizes),
                Given::Name(name) => {
                    return err!(Binding, "{name} is given as {size}, but the other sizes make it {value}");
                }
            };
            let sizes: Vec<_> = sizes.iter().map(now).collect();
            let has =
                if input.fact.is_tensor() { format!("has shape {}", show_dims(&sizes)) } else { format!("is {size}") };
            let (name, axis) = (&input.name, input.axis_name(axis));
            match model.symbols()[..] {
                [] => err!(Binding, "{name} {has}, but the model needs {axis} == {wanted}"),
                [symbol] if model.as_symbol().is_none() && interface.symbols.label(symbol).contains(&axis) => {
                    err!(
                        Binding,
                        "{name} {has}, but the model needs {axis} == {} for a whole number n",
                        model.show(&|_| "n".into())
                    )
                }
                _ if wanted == axis => err!(Binding, "{name} {has}, but the other sizes given make {axis} {value}"),
                _ => err!(Binding, "{name} {has}, but the model needs {axis} == {wanted}, which is {value}"),
            }
        };
        for (model, size, given) in &self.equations {
            let size = values.apply(size);
            if let Given::Axis(input, _, _) = given {
                size.fault().map_or(Ok(()), |error| Err(error.at(&input.name)))?;
                ensure!(
                    size.range().max >= 0 || !input.fact.is_tensor(),
                    Binding,
                    "{} is given the negative size {size}",
                    input.name
                );
            }
            let holds = values.apply(model).equals(&size);
            ensure_that(holds != 0, || refuse(model, *given, size.to_string()))?;
            self.solution.conditions.extend(holds.term().map(|_| holds.clone()));
        }
        for (model, range, given) in &self.ranges {
            let holds = values.apply(model).ge(range.min).and(values.apply(model).le(range.max));
            ensure_that(holds != 0, || refuse(model, *given, Size::Range(range.min, range.max).to_string()))?;
            self.solution.conditions.extend(holds.term().map(|_| holds.clone()));
        }
        let outside = interface.symbols.0.iter().filter(|(name, described)| {
            values.int(name).is_some_and(|value| !described.symbol.range().contains(value))
        });
        for guard in outside.flat_map(|entry| Interface::range_guards(entry.1)).chain(interface.guards.iter().cloned())
        {
            let holds = values.apply(&guard);
            ensure_that(holds != 0 && holds.fault().is_none(), || interface.refusal(&guard, values, "the model"))?;
        }
        let open = |fact: &(ValueId, Fact)| {
            fact.1.shape().into_iter().flatten().chain([&fact.1.item()]).any(|dim| values.apply(dim).term().is_some())
        };
        ensure!(
            goal == Goal::Numbers || !self.solution.facts.iter().any(open),
            Unsupported,
            "an input whose rank the file does not give cannot have a range of sizes: set its shape with assume() first"
        );
        Ok(())
    }
}

fn ensure_that(holds: bool, error: impl FnOnce() -> crate::Error) -> Result<()> {
    if holds { Ok(()) } else { Err(error()) }
}

/// The symbol of that name with that range, or the one number in it.
pub(super) fn symbol_in(name: &Arc<str>, range: Range) -> Expr {
    if range.min >= range.max { range.min.into() } else { Expr::ranged(name.clone(), range, Origin::Input) }
}

/// `range` without the values at either end for which a condition on one symbol is provably false.
fn without_false_ends(condition: &Expr, range: Range) -> Range {
    let false_on =
        |min: i64, max: i64| condition.substitute(&|symbol| Some(symbol_in(&symbol.name, Range::new(min, max)))) == 0;
    let bisect = |mut no: i64, mut yes: i64, is_false: &dyn Fn(i64) -> bool| {
        while no.abs_diff(yes) > 1 {
            let middle = no.midpoint(yes);
            *(if is_false(middle) { &mut no } else { &mut yes }) = middle;
        }
        yes
    };
    let Range { mut min, mut max } = range;
    if min < max && false_on(min, min) {
        min = bisect(min, max, &|end| false_on(range.min, end));
    }
    if min < max && false_on(max, max) {
        max = bisect(max, min, &|end| false_on(end, range.max));
    }
    Range::new(min, max)
}
