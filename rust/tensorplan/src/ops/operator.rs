//! One row of the operator table. Its effects are the most that any call can have; the rule narrows them for one call.

use std::sync::Arc;

use super::{Context, Outcome};
use crate::ir::Arg;

#[derive(Clone, Debug)]
pub(crate) struct Param {
    pub name: Arc<str>,
    /// `Arg::None` where there is none.
    pub default: Arg,
}

/// Whose memory a result is. Parameters are named by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Aliasing {
    Fresh,
    /// Always that parameter's; for a list, that of the item at the result's own place.
    View(usize),
    /// That parameter's or its own, until the rule decides.
    MaybeView(usize),
    /// Any input's, or its own.
    Any,
    /// The file's, outside the arena.
    Constant,
}

#[derive(Clone)]
pub(crate) enum Rule {
    Table(fn(&mut Context) -> Outcome),
    Closure(Arc<dyn Fn(&mut Context) -> Outcome + Send + Sync>),
}

impl Rule {
    pub(crate) fn apply(&self, cx: &mut Context) -> Outcome {
        match self {
            Self::Table(rule) => rule(cx),
            Self::Closure(rule) => rule(cx),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Operator {
    /// In the schema's order. Where this is empty, as in ONNX, a position counts the node's positional arguments.
    pub params: Vec<Param>,
    /// One entry for each result; the last stands for all after it.
    pub results: Vec<Aliasing>,
    /// The positions of the parameters whose elements it may write.
    pub writes: Vec<usize>,
    /// It draws random numbers, or has another effect that must keep its order among its like.
    pub random: bool,
    /// It checks its arguments and fails the run.
    pub assertion: bool,
    /// Each element of its first result depends only on the same element of each input of that result's shape, and any
    /// further results on none of those inputs' elements.
    pub elementwise: bool,
    /// Its result is its first argument with some elements replaced, so it can be computed in that one's memory.
    pub updates_first: bool,
    /// It does little but copy elements: a clone, concatenation, cast or scatter.
    pub copies: bool,
    /// It looks at sizes and dtypes, never at elements.
    pub metadata_only: bool,
    /// False for [`Self::unknown`], which may also write every input.
    pub known: bool,
    pub rule: Option<Rule>,
}

impl Operator {
    /// An operator that only computes fresh results.
    pub(crate) fn pure(rule: Option<Rule>) -> Self {
        Self {
            params: Vec::new(),
            results: vec![Aliasing::Fresh],
            writes: Vec::new(),
            random: false,
            assertion: false,
            elementwise: false,
            updates_first: false,
            copies: false,
            metadata_only: false,
            known: true,
            rule,
        }
    }

    /// An operator that may draw random numbers, and write or alias any input.
    pub(crate) fn unknown() -> Self {
        Self { results: vec![Aliasing::Any], random: true, known: false, ..Self::pure(None) }
    }
}
