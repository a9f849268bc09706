//! Puts the values found back into every equation, range and guard, and words the refusal of one that fails.

use super::{Given, Goal, Solver};
use crate::error::{Result, ensure, err};
use crate::ir::{Fact, ValueId, show_dims};
use crate::shapes::Size;
use crate::shapes::interface::Interface;
use crate::sym::Expr;

impl Solver<'_> {
    pub(super) fn check(&mut self, goal: Goal) -> Result<()> {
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
            if holds == 0 {
                return Err(refuse(model, *given, size.to_string()));
            }
            self.solution.conditions.extend(holds.term().map(|_| holds.clone()));
        }
        for (model, range, given) in &self.ranges {
            let holds = values.apply(model).ge(range.min).and(values.apply(model).le(range.max));
            if holds == 0 {
                return Err(refuse(model, *given, Size::Range(range.min, range.max).to_string()));
            }
            self.solution.conditions.extend(holds.term().map(|_| holds.clone()));
        }
        let outside = interface.symbols.0.iter().filter(|(name, described)| {
            values.int(name).is_some_and(|value| !described.symbol.range().contains(value))
        });
        for guard in outside.flat_map(|entry| Interface::range_guards(entry.1)).chain(interface.guards.iter().cloned())
        {
            let holds = values.apply(&guard);
            if holds == 0 || holds.fault().is_some() {
                return Err(interface.refusal(&guard, values, "the model"));
            }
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
