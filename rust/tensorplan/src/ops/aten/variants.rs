//! Rules for the variants of an operator, made from the rule of the plain one: in-place, out= and `view_copy`.

use std::sync::Arc;

use super::args::{bare, fresh};
use super::reshape::resized_alias;
use super::{RuleFn, Schema, autocast};
use crate::ir::Fact;
use crate::ops::{Aliasing, Context, Operator, Outcome, Rule, Stop};
use crate::sym::Expr;

pub(super) fn rule(schema: Schema, operator: &Operator, find: impl Fn(&str) -> Option<RuleFn>) -> Option<Rule> {
    let name = schema.name();
    let fills = matches!(operator.results.first(), Some(Aliasing::View(target)) if operator.writes.contains(target));
    let viewed = name.strip_suffix("_copy").filter(|_| find(name).is_none()).and_then(&find);
    if schema.has_tag("inplace_view") {
        find(name).or_else(|| find(schema.twin?)).map(Rule::Table)
    } else if fills && name.ends_with('_') && !one_of!(name; __lshift__ __rshift__) {
        let twin = schema.twin.and_then(find);
        Some(Rule::Closure(Arc::new(move |cx| in_place(cx, twin))))
    } else if fills {
        let twin = viewed.or_else(|| find(schema.twin?))?;
        Some(Rule::Closure(Arc::new(move |cx| into_out(cx, twin))))
    } else if let Some(view) = viewed {
        Some(Rule::Closure(Arc::new(move |cx| view_copy(cx, view))))
    } else {
        Some(autocast::around(schema, find(name)?))
    }
}

/// Runs a rule for its results and conditions. What it says of aliases does not hold for a variant.
fn shapes_of(cx: &mut Context, rule: RuleFn) -> Outcome {
    let aliases = cx.effects.aliases.clone();
    let outcome = rule(cx);
    cx.effects.aliases = aliases;
    cx.effects.copies = false;
    if let Err(Stop::Unknown) = outcome {
        cx.exact_if(Expr::bool(false));
        return Ok(());
    }
    outcome
}

fn in_place(cx: &mut Context, twin: Option<RuleFn>) -> Outcome {
    let target = cx.fact(0)?;
    twin.map_or(Ok(()), |twin| shapes_of(cx, twin))?;
    let Some(computed) = cx.results.first_mut().map(|result| std::mem::replace(result, bare(&target))) else {
        return Ok(());
    };
    match (target.shape(), computed.shape()) {
        (Some(room), Some(needed)) => super::args::same_shape(cx, room, needed).map(drop),
        _ => Ok(()),
    }
}

/// An `out` of another shape is resized.
fn into_out(cx: &mut Context, twin: RuleFn) -> Outcome {
    shapes_of(cx, twin)?;
    for index in 0..cx.results.len() {
        let Some(&Aliasing::View(position)) = cx.operator.results.get(index) else { continue };
        let (out, computed) = (cx.fact(position)?, std::mem::take(&mut cx.results[index]));
        if computed.is_complete() && out.shape == computed.shape {
            cx.set(index, bare(&out));
            continue;
        }
        let resized = Fact { dtype: out.dtype, shape: computed.shape, offset: out.offset.clone(), ..Fact::default() };
        cx.set_alias(index, resized_alias(cx, cx.value(position)?, &out, &resized));
        cx.set(index, resized);
    }
    Ok(())
}

fn view_copy(cx: &mut Context, view: RuleFn) -> Outcome {
    shapes_of(cx, view)?;
    cx.effects.copies = true;
    for result in &mut cx.results {
        *result = result.shape.take().map_or(Fact::unranked(result.dtype), |shape| fresh(result.dtype, shape));
    }
    Ok(())
}

/// The overload that was taken for a name without one. It refuses arguments that only another overload has.
pub(super) fn guessed(schema: Schema, mut operator: Operator) -> Operator {
    let inner = operator.rule.take();
    operator.rule = Some(Rule::Closure(Arc::new(move |cx| {
        if cx.positional().count() > cx.operator.params.len() || cx.has("out") {
            let taken = schema.full_name;
            return Err(crate::error::err!(
                Graph,
                "{taken} does not take these arguments; name the overload that does"
            )
            .into());
        }
        inner.as_ref().map_or(Ok(()), |rule| rule.apply(cx))
    })));
    operator
}
