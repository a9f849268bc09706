//! Input sizes made constant. The edited model has the shapes that a plan of the first has at those sizes.

use std::sync::Arc;

use super::{Edited, Revision, Subject};
use crate::error::{Hint, Result, bail, ensure};
use crate::ir::{Fact, ValueKind, layout};
use crate::shapes::interface::Interface;
use crate::shapes::solve::Solution;
use crate::shapes::{Analysis, Bindings, Size, SymbolValues};
use crate::sym::Expr;

pub(crate) fn fix_sizes(subject: Subject, bindings: &Bindings) -> Result<Edited> {
    let named = bindings.values.iter().chain(&bindings.dims).map(|given| &given.1);
    let mut sizes = bindings.shapes.iter().flat_map(|given| &given.1).chain(named);
    ensure!(!sizes.any(|size| matches!(size, Size::Range(..))), Usage, "a size cannot be fixed to a range");
    ensure!(bindings.bounds.is_empty(), Usage, "a bound on a data-dependent size is given when planning");
    let computation = subject.computation;
    let mut revision = Revision::of(subject);
    let (solution, analysis) = computation.symbolic_at(bindings)?;

    let mut fixed = SymbolValues::default();
    let mut guards = solution.conditions.clone();
    for (name, described) in &revision.symbols.0 {
        let value = solution.values.apply(&described.symbol);
        if value.as_int().is_some() {
            fixed.0.insert(name.clone(), value);
        } else if value.as_symbol().is_none_or(|symbol| symbol.name != *name) {
            guards.push(described.symbol.equals(widened(&computation.interface, &value)?));
        }
    }
    for guard in guards {
        let guard = widened(&computation.interface, &guard)?;
        if !revision.guards.contains(&guard) {
            revision.guards.push(guard);
        }
    }
    revision.symbols.0.retain(|name, _| !fixed.0.contains_key(name));
    revision.guards = revision.guards.iter().map(|guard| fixed.apply(guard)).filter(|guard| *guard != 1).collect();
    forget_examples(&mut revision, &analysis);

    let at_sizes = |fact: &Fact| fact.map(&mut |expr| fixed.apply(expr));
    revision.assumed = revision.assumed.iter().map(|(&value, fact)| (value, at_sizes(fact))).collect();
    revision.inputs.iter_mut().for_each(|input| input.fact = Arc::new(at_sizes(&input.fact)));
    solution.add_facts_to(&mut revision.assumed);
    for (value, _) in &solution.facts {
        let fact = &revision.assumed[value];
        for input in revision.inputs.iter_mut().filter(|input| input.value == *value) {
            let (shape, contents) = (fact.shape.clone().or(input.fact.shape.clone()), fact.contents.clone());
            input.fact = Arc::new(Fact { shape, contents, ..Fact::clone(&input.fact) });
        }
    }
    let graph = &*computation.graph;
    for (id, value) in graph.values.iter() {
        let Some(record) = &value.declared else { continue };
        let is_given = value.producer.is_none() && value.block == crate::BlockId::ROOT;
        revision.graph.values[id].declared = match graph.conventions().records_win && !is_given {
            true => still_true(at_sizes(record), &analysis.facts[id], &solution),
            false => Some(at_sizes(record)),
        }
        .map(Arc::new);
    }
    revision.finish()
}

/// An expression of a solution, over the symbols with their whole ranges.
fn widened(interface: &Interface, expr: &Expr) -> Result<Expr> {
    if let Some(free) = expr.symbols().into_iter().find(|symbol| !interface.symbols.0.contains_key(&symbol.name)) {
        bail!(Binding => Hint::GiveDims { names: vec![free.name().into()] }, "the variable {} is not bound", free.name());
    }
    Ok(expr.substitute(&|symbol| Some(interface.symbols.0.get(&symbol.name)?.symbol.clone())))
}

/// Drops the examples that a guard now rules out, so that a plan asks for those sizes and does not fail on them.
fn forget_examples(revision: &mut Revision, analysis: &Analysis) {
    let examples = revision.symbols.0.iter().filter_map(|(name, own)| Some((name.clone(), own.example?.into())));
    let examples = SymbolValues(examples.collect());
    let required = analysis.required();
    // The solver meets an equality among the model's own guards by itself.
    let own = revision.guards.iter().filter(|guard| guard.as_call(crate::sym::Func::IsZero).is_none());
    for symbol in own.chain(required).filter(|guard| examples.apply(guard) == 0).flat_map(Expr::symbols) {
        if let Some(described) = revision.symbols.0.get_mut(&symbol.name) {
            described.example = None;
        }
    }
}

/// PyTorch's record of a value, unless the analysis has set it aside. It does so at sizes 0 and 1, and once they are plain
/// numbers nothing would show that the record was not made for them.
fn still_true(record: Fact, found: &Fact, solution: &Solution) -> Option<Fact> {
    let seen = record.map(&mut |expr| solution.values.apply(expr));
    if (seen.kind, seen.dtype, &seen.shape) != (found.kind, found.dtype, &found.shape) {
        return None;
    }
    match seen.kind {
        ValueKind::Scalar if seen.item() != found.item() => None,
        ValueKind::Tensor if !layout::same_strides(&seen, found) || seen.offset != found.offset => {
            Some(Fact { strides: found.strides.clone(), offset: found.offset.clone(), ..record })
        }
        _ => Some(record),
    }
}
