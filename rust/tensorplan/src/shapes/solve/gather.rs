//! Turns the user's bindings into equations, ranges and facts, and refuses those that name nothing in the model.

use wildmatch::WildMatch;

use super::{Given, Goal, Solver};
use crate::error::{Hint, Result, bail, ensure, err, listing};
use crate::ir::{Arg, DType, Fact, ValueKind, show_dims};
use crate::shapes::interface::{Input, Interface};
use crate::shapes::{Bindings, Size};
use crate::sym::{Expr, Origin, Range, is_identifier, parse_size};

impl Interface {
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
    fn named(&mut self, name: &str) -> Result<Expr> {
        let known = self.interface.symbols.find(name).map(|described| described.symbol.clone());
        ensure!(
            known.is_some() || is_identifier(name),
            Usage,
            "{name:?} is neither a dim of the model nor a name for a variable"
        );
        let variable = known.unwrap_or_else(|| Expr::ranged(name, Range::ANY, Origin::Input));
        self.variables.insert(variable.clone());
        Ok(variable)
    }

    fn expression(&mut self, size: &Size) -> Result<Expr> {
        match size {
            Size::Fixed(value) => Ok(Expr::int(*value)),
            Size::Range(..) => bail!(Usage, "a range cannot stand here"),
            Size::Text(text) if self.interface.symbols.find(text).is_some() => self.named(text),
            Size::Text(text) => {
                let parsed = parse_size(text, self.limits, &mut |name| self.named(name));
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

    pub(super) fn gather(&mut self, bindings: &'a Bindings, goal: Goal) -> Result<()> {
        for (pattern, sizes) in &bindings.shapes {
            for input in self.interface.matching(pattern)? {
                let name = &input.name;
                ensure!(
                    input.fact.is_tensor(),
                    Binding => Hint::GiveValue { input: name.to_string() },
                    "{name} is not a tensor"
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
                    let hint = || Hint::GiveShape { input: name.to_string(), dims: Vec::new() };
                    ensure!(holds_one, Binding => hint(), "{name} is a tensor, {fact}");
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
                || solver.variables.contains(&Expr::ranged(name, Range::ANY, Origin::Input))
        };
        // A dim's size may name a variable that nothing mentioned before.
        let mut waiting: Vec<_> = bindings.dims.iter().collect();
        loop {
            let before = waiting.len();
            for dim @ (name, size) in std::mem::take(&mut waiting) {
                if self.interface.symbols.find(name).is_some() || mentioned(self, name) {
                    let variable = self.named(name)?;
                    self.give(variable, size, Given::Name(name), goal)?;
                } else {
                    waiting.push(dim);
                }
            }
            if waiting.len() == before {
                break;
            }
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
}
