//! A result's dtype and dims as text over the arguments: `like x`, `x.shape[0]`, `2*n`, `*x.shape[:-1]`.
//! The text is parsed, never run. Loading reads it once with no call, so that a mistake shows before any model does.

use std::sync::Arc;

use crate::error::{Result, bail, ensure, err, listing};
use crate::ir::{Arg, CallOperand, DType, Fact, ValueId, layout};
use crate::limits::Limits;
use crate::ops::literal_fact;
use crate::sym::{self, Expr};

/// What text is read against. Without a call, every argument is unknown.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub params: &'a [String],
    pub call: Option<&'a [(Arc<str>, CallOperand)]>,
    pub limits: Limits,
}

/// The argument for a parameter. There is none if it is left out or `None`.
pub(super) fn argument<'a>(call: &'a [(Arc<str>, CallOperand)], param: &str) -> Option<&'a CallOperand> {
    let found = call.iter().find(|pair| *pair.0 == *param).map(|pair| &pair.1);
    found.filter(|operand| !matches!(operand, CallOperand::Literal(Arg::None)))
}

pub(super) fn fact_of(operand: &CallOperand) -> Option<Fact> {
    match operand {
        CallOperand::Fact(fact) => Some(fact.clone()),
        CallOperand::Literal(Arg::Tensor(tensor)) => Some(Fact::of_tensor(tensor)),
        CallOperand::Literal(literal) => literal_fact(literal),
        CallOperand::List(_) => None,
    }
}

/// An argument with each value in it replaced by its fact.
pub(crate) fn operand_of(arg: &Arg, fact: &dyn Fn(ValueId) -> Arc<Fact>) -> CallOperand {
    match arg {
        Arg::Value(value) => CallOperand::Fact(Fact::clone(&fact(*value))),
        Arg::List(items) => CallOperand::List(items.iter().map(|item| operand_of(item, fact)).collect()),
        literal => CallOperand::Literal(literal.clone()),
    }
}

/// The `x` of `like x`.
pub(super) fn liked(text: &str) -> Option<&str> {
    text.trim().strip_prefix("like ")
}

/// Python's place for an index that may count from the end.
fn from_start(index: i64, length: usize) -> i64 {
    if index < 0 { index.saturating_add_unsigned(length as u64) } else { index }
}

fn pick<T: Clone>(items: &[T], index: i64, what: &str) -> Result<T> {
    let item = usize::try_from(from_start(index, items.len())).ok().and_then(|index| items.get(index));
    item.cloned().ok_or_else(|| err!(Shape, "{what} has {} items, and so none at {index}", items.len()))
}

/// `xs[0]` as `xs` and `0`.
fn subscripted(text: &str) -> Option<(&str, &str)> {
    text.strip_suffix(']')?.split_at_checked(text.rfind('[')?).map(|(head, index)| (head, &index[1..]))
}

impl Scope<'_> {
    /// `x` or `xs[0]`. Nothing if it is not known.
    fn operand(self, text: &str) -> Result<Option<CallOperand>> {
        let (name, index) = subscripted(text).map_or((text, None), |(name, index)| (name, Some(index)));
        let is_param = self.params.iter().any(|param| param == name);
        ensure!(is_param, Usage, "{name:?} is not among its params ({})", listing(self.params));
        let index = index.map(|index| self.index(index)).transpose()?;
        let Some(call) = self.call else { return Ok(None) };
        match (argument(call, name), index) {
            (None, _) => bail!(Usage, "its description needs {name:?}, which is not passed and has no default"),
            (Some(whole), None) => Ok(Some(whole.clone())),
            (Some(CallOperand::List(items)), Some(index)) => index.map(|index| pick(items, index, name)).transpose(),
            (Some(_), Some(_)) => bail!(Usage, "{name:?} is not a list"),
        }
    }

    pub(super) fn fact(self, text: &str) -> Result<Fact> {
        let Some(operand) = self.operand(text.trim())? else { return Ok(Fact::default()) };
        fact_of(&operand).ok_or_else(|| err!(Usage, "{text:?} is neither a tensor nor a number"))
    }

    /// An index holds no brackets of its own, so this does not recur further.
    fn index(self, text: &str) -> Result<Option<i64>> {
        ensure!(!text.contains(['[', ']']), Usage, "the index {text:?} cannot hold another");
        Ok(self.size(text)?.as_int())
    }

    /// `x.shape`, or the numbers in a list or a small tensor. Nothing if their count is not known.
    fn numbers(self, text: &str) -> Result<Option<Vec<Expr>>> {
        if let Some(tensor) = text.strip_suffix(".shape") {
            return Ok(self.fact(tensor)?.shape().map(<[Expr]>::to_vec));
        }
        Ok(match self.operand(text)? {
            Some(CallOperand::List(items)) => {
                Some(items.iter().map(|item| fact_of(item).map_or(Expr::UNKNOWN, |fact| fact.item())).collect())
            }
            other => other.as_ref().and_then(fact_of).and_then(|fact| fact.contents()).map(|all| all.to_vec()),
        })
    }

    fn reference(self, text: &str) -> Result<Expr> {
        if let Some(tensor) = text.strip_suffix(".numel()") {
            Ok(self.fact(tensor)?.numel())
        } else if let Some(tensor) = text.strip_suffix(".nbytes") {
            let fact = self.fact(tensor)?;
            Ok(fact.dtype().map_or(Expr::UNKNOWN, |dtype| layout::bytes_of(&fact.numel(), dtype)))
        } else if let Some(tensor) = text.strip_suffix(".ndim") {
            Ok(self.fact(tensor)?.rank().map_or(Expr::UNKNOWN, Expr::count))
        } else if let Some((list, index)) = subscripted(text) {
            let found = self.numbers(list)?.zip(self.index(index)?);
            found.map_or(Ok(Expr::UNKNOWN), |(numbers, index)| pick(&numbers, index, list))
        } else {
            Ok(self.fact(text)?.item())
        }
    }

    pub(crate) fn size(self, text: &str) -> Result<Expr> {
        sym::parse_size(text, &self.limits, &mut |reference| self.reference(reference))
    }

    /// What follows the star of `*x.shape[1:]` or `*sizes`.
    pub(super) fn sizes(self, text: &str) -> Result<Option<Vec<Expr>>> {
        let sliced = subscripted(text).and_then(|(list, range)| Some((list, range.split_once(':')?)));
        let Some((list, (start, end))) = sliced else { return self.numbers(text) };
        let bound = |text: &str, open: i64| if text.trim().is_empty() { Ok(Some(open)) } else { self.index(text) };
        let found = self.numbers(list)?.zip(bound(start, 0)?.zip(bound(end, i64::MAX)?));
        Ok(found.map(|(numbers, (start, end))| {
            let [start, end] = [start, end].map(|at| usize::try_from(from_start(at, numbers.len())).unwrap_or(0));
            numbers.into_iter().take(end).skip(start).collect()
        }))
    }

    /// `float32`, `like x` or `x.dtype`.
    pub(super) fn dtype(self, text: &str) -> Result<Option<DType>> {
        let text = text.trim();
        match liked(text).or(text.strip_suffix(".dtype")) {
            Some(name) => match self.operand(name.trim())? {
                Some(CallOperand::Literal(Arg::DType(dtype))) => Ok(Some(dtype)),
                _ => Ok(self.fact(name)?.dtype()),
            },
            None => text.trim_start_matches("torch.").parse().map(Some),
        }
    }
}
