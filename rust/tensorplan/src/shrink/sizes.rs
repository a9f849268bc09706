//! Sizes at run time. Every symbol is read from an input of the model, so that no large tensor is kept for its shape.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::writer::Writer;
use crate::error::{Result, bail};
use crate::ir::{Arg, ValueId};
use crate::shapes::Analysis;
use crate::shapes::interface::Interface;
use crate::sym::{Expr, Func, Origin, Term};

/// A number that the caller gives, which is `scale` times a symbol plus `offset`.
#[derive(Clone, Copy)]
struct Given {
    input: ValueId,
    /// None for an integer input.
    axis: Option<usize>,
    scale: i64,
    offset: i64,
}

/// Where each symbol can be read.
pub(crate) struct Inputs(FxHashMap<Arc<str>, Given>);

impl Inputs {
    pub(super) fn new(interface: &Interface, facts: &Analysis) -> Self {
        let mut found = FxHashMap::<Arc<str>, Given>::default();
        for input in &interface.inputs {
            let fact = &facts.facts[input.value];
            let dims = fact.shape().unwrap_or_default().iter().enumerate().map(|(axis, dim)| (Some(axis), dim.clone()));
            let numbers: Vec<_> = if fact.is_tensor() { dims.collect() } else { vec![(None, fact.item())] };
            for (axis, number) in numbers.iter().filter(|_| fact.kind != crate::ValueKind::Sequence) {
                let [symbol] = number.symbols()[..] else { continue };
                let Some((scale @ 1.., rest)) = number.linear_in(symbol.name()) else { continue };
                let Some(offset) = rest.as_int() else { continue };
                let given = Given { input: input.value, axis: *axis, scale, offset };
                let known = found.entry(symbol.name.clone()).or_insert(given);
                if (scale, offset) == (1, 0) && (known.scale, known.offset) != (1, 0) {
                    *known = given;
                }
            }
        }
        Self(found)
    }

    /// Whether nodes can work a size out from the inputs.
    pub(super) fn decide(&self, size: &Expr) -> bool {
        match size.term() {
            None => size.as_int().is_some(),
            Some(Term::Symbol(symbol)) => symbol.origin == Origin::Input && self.0.contains_key(&symbol.name),
            Some(Term::Product(factors)) => factors.iter().all(|factor| self.decide(factor)),
            Some(Term::Sum(_, terms)) => terms.iter().all(|term| self.decide(&term.0)),
            Some(Term::Call(Func::Min | Func::Max, operands)) => operands.iter().all(|operand| self.decide(operand)),
            Some(Term::Call(Func::FloorDiv | Func::Mod, pair)) => {
                pair.iter().all(|operand| self.decide(operand))
                    && pair.last().is_some_and(|divisor| divisor.range().min > 0)
            }
            Some(Term::Call(..)) => false,
        }
    }
}

impl Writer<'_> {
    /// A size as an operand. It is worked out once, in the outermost block that knows all its symbols.
    pub(super) fn number(&mut self, size: &Expr) -> Result<Arg> {
        let knows = |name: &str| self.scopes.iter().rposition(|scope| scope.symbols.contains_key(name));
        let level = size.symbols().iter().filter_map(|symbol| knows(symbol.name())).max().unwrap_or(0);
        if let Some(known) = self.scopes[level].numbers.get(size) {
            return Ok(known.clone());
        }
        let number = self.at_level(level, |writer| writer.work_out(size))?;
        self.scopes[level].numbers.insert(size.clone(), number.clone());
        Ok(number)
    }

    fn combine(&mut self, func: Func, a: &Expr, b: &Expr) -> Result<Arg> {
        let (left, right) = (self.number(a)?, self.number(b)?);
        self.nodes.arithmetic(self, func, [left, right], a.range().min >= 0).map(Arg::Value)
    }

    fn fold(&mut self, func: Func, operands: &[Expr], join: impl Fn(&[Expr]) -> Expr) -> Result<Arg> {
        match operands {
            [rest @ .., last] if !rest.is_empty() => self.combine(func, &join(rest), last),
            _ => bail!(Graph, "a size has too few operands"),
        }
    }

    fn work_out(&mut self, size: &Expr) -> Result<Arg> {
        match size.term() {
            None => match size.as_int() {
                Some(number) => self.nodes.constant(self, number),
                None => bail!(Overflow, "a piece's size cannot be worked out"),
            },
            Some(Term::Symbol(symbol)) => self.symbol(symbol.name()),
            Some(Term::Product(factors)) => self.fold(Func::Mul, factors, |rest| rest.iter().product()),
            Some(Term::Sum(constant, terms)) => match (constant, &terms[..]) {
                (0, [(term, scale)]) => self.combine(Func::Mul, term, &Expr::int(*scale)),
                (0, [.., (term, scale)]) => self.combine(Func::Add, &(size - term * *scale), &(term * *scale)),
                _ => self.combine(Func::Add, &(size - *constant), &Expr::int(*constant)),
            },
            Some(Term::Call(func, operands)) => self
                .fold(*func, operands, |rest| if let [only] = rest { only.clone() } else { Expr::call(*func, rest) }),
        }
    }

    fn symbol(&mut self, name: &str) -> Result<Arg> {
        if let Some(meaning) = self.scopes.iter().rev().find_map(|scope| scope.symbols.get(name)).cloned() {
            return self.number(&meaning);
        }
        let Some(&Given { input, axis, scale, offset }) = self.source.inputs.0.get(name) else {
            bail!(Graph, "no input has the size {name}")
        };
        let mut number = Arg::Value(axis.map_or(Ok(input), |axis| self.nodes.dim(self, input, axis))?);
        for (func, operand, neutral) in [(Func::Add, offset.saturating_neg(), 0), (Func::FloorDiv, scale, 1)] {
            if operand != neutral {
                let operand = self.number(&operand.into())?;
                number = Arg::Value(self.nodes.arithmetic(self, func, [number, operand], true)?);
            }
        }
        Ok(number)
    }
}
