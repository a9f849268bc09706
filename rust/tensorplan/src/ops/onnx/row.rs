//! A row of an operator table: names, the dtypes of the results, effects and a shape rule.
//! Dtypes are set before the rule runs, so they are known even where shapes are not.

use std::sync::Arc;

use super::dtype_of;
use crate::error::err;
use crate::ir::DType;
use crate::ops::index::Listed;
use crate::ops::{Aliasing, Context, Operator, Outcome, Rule};

/// Where the dtype of a result comes from.
#[derive(Clone, Copy)]
pub(super) enum Type {
    Is(DType),
    /// That input's.
    Like(usize),
    /// That input's, or the fallback if the input is left out.
    LikeOr(usize, &'static Type),
    /// The code in that attribute, or the fallback if it is absent or 0.
    Coded(&'static str, &'static Type),
    /// The rule sets it.
    Open,
}

impl Type {
    fn resolve(self, cx: &Context) -> Outcome<Option<DType>> {
        match self {
            Self::Is(dtype) => Ok(Some(dtype)),
            Self::LikeOr(input, fallback) if !cx.has(input) => fallback.resolve(cx),
            Self::Like(input) | Self::LikeOr(input, _) => Ok(cx.dtype(input)),
            Self::Coded(attribute, fallback) => match cx.int_or(attribute, 0)? {
                0 => fallback.resolve(cx),
                code => Ok(Some(dtype_of(code).ok_or_else(|| err!(Graph, "{attribute}={code} is no ONNX data type"))?)),
            },
            Self::Open => Ok(None),
        }
    }
}

/// What an operator does besides computing fresh results. See the fields of [`Operator`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Plain,
    Elementwise,
    /// Elementwise, and a copy.
    Cast,
    Copy,
    /// A copy of its first input with some elements replaced.
    Update,
    View,
    Constant,
    Metadata,
    Random,
    /// It puts tensors into a sequence or an optional, or takes them out.
    Container,
}

pub(super) type Row = Listed<Entry>;

pub(super) struct Entry {
    class: Class,
    /// One for each result; the last stands for all after it.
    types: &'static [Type],
    rule: fn(&mut Context) -> Outcome,
}

pub(super) const fn row(
    names: &'static str,
    class: Class,
    types: &'static [Type],
    rule: fn(&mut Context) -> Outcome,
) -> Row {
    (names, Entry { class, types, rule })
}

pub(super) fn operator(&Entry { class, types, rule }: &Entry) -> Operator {
    let typed_rule = move |cx: &mut Context| {
        for index in 0..cx.results.len() {
            cx.results[index].dtype = types.get(index).or(types.last()).map_or(Ok(None), |from| from.resolve(cx))?;
        }
        rule(cx)
    };
    Operator {
        results: vec![match class {
            Class::View => Aliasing::View(0),
            Class::Constant => Aliasing::Constant,
            Class::Container => Aliasing::Any,
            _ => Aliasing::Fresh,
        }],
        random: class == Class::Random,
        elementwise: matches!(class, Class::Elementwise | Class::Cast),
        updates_first: class == Class::Update,
        copies: matches!(class, Class::Cast | Class::Copy | Class::Update),
        metadata_only: class == Class::Metadata,
        ..Operator::pure(Some(Rule::Closure(Arc::new(typed_rule))))
    }
}
