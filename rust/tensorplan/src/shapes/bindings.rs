//! The sizes that a user gives, in one type for every call.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// One size: a number, an expression of variables such as `P + 1`, or a range for a dynamic plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Size {
    /// That number.
    Fixed(i64),
    /// An expression. A name in it is a variable of the user's, or a symbol of the model.
    Text(String),
    /// Any number from the first to the second, both included.
    Range(i64, i64),
}

impl From<i64> for Size {
    fn from(value: i64) -> Self {
        Self::Fixed(value)
    }
}

impl From<&str> for Size {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<RangeInclusive<i64>> for Size {
    fn from(range: RangeInclusive<i64>) -> Self {
        Self::Range(*range.start(), *range.end())
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Fixed(value) => value.fmt(f),
            Self::Text(text) => text.fmt(f),
            Self::Range(least, most) => write!(f, "{least} to {most}"),
        }
    }
}

/// Sizes for a model's inputs. Those that are neither given nor implied by the guards are the example's.
///
/// ```
/// use tensorplan::Bindings;
///
/// let sizes = Bindings::new().shape("input_ids", [1, 1]).shape("cache_*", ["1", "8", "P", "64"]).dim("P", 4096);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bindings {
    pub(crate) shapes: Vec<(String, Vec<Size>)>,
    pub(crate) values: Vec<(String, Size)>,
    pub(crate) dims: Vec<(String, Size)>,
    pub(crate) bounds: Vec<(String, Size)>,
}

impl Bindings {
    /// No sizes.
    pub fn new() -> Self {
        Self::default()
    }

    /// The shape of an input, or of every input that matches a pattern with `*` and `?`.
    #[must_use]
    pub fn shape<S: Into<Size>>(mut self, input: &str, dims: impl IntoIterator<Item = S>) -> Self {
        self.shapes.push((input.into(), dims.into_iter().map(Into::into).collect()));
        self
    }

    /// The value of an integer input.
    #[must_use]
    pub fn value(mut self, input: &str, value: impl Into<Size>) -> Self {
        self.values.push((input.into(), value.into()));
        self
    }

    /// The value of a variable, or of a symbol of the model by its own name or its dim's.
    #[must_use]
    pub fn dim(mut self, name: &str, value: impl Into<Size>) -> Self {
        self.dims.push((name.into(), value.into()));
        self
    }

    /// The most that a data-dependent size will be. It is named by its symbol, or by a tensor that has it as a dim.
    #[must_use]
    pub fn bound(mut self, name: &str, most: impl Into<Size>) -> Self {
        self.bounds.push((name.into(), most.into()));
        self
    }

    /// The names and patterns of the inputs that are given a shape or a value.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &str> {
        self.shapes.iter().map(|shape| &*shape.0).chain(self.values.iter().map(|value| &*value.0))
    }

    /// These and those together.
    pub(crate) fn and(&self, other: &Self) -> Self {
        Self {
            shapes: [&self.shapes[..], &other.shapes].concat(),
            values: [&self.values[..], &other.values].concat(),
            dims: [&self.dims[..], &other.dims].concat(),
            bounds: [&self.bounds[..], &other.bounds].concat(),
        }
    }
}
