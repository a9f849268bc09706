//! Axis rules: which rows of its operands an operator needs for some rows of its result. A rule holds at every size that
//! the node runs at, and an operator without one is only ever run whole.

pub(super) mod aten;
pub(super) mod onnx;
mod shared;
mod site;
pub(crate) mod tflite;

use smallvec::SmallVec;

pub(crate) use self::site::Site;
use super::index::Listed;
use crate::sym::Expr;

/// A map from rows of an operand to rows of the result that is the same all along the axis: dropping `stride` rows at
/// either end of the operand drops `spread` rows at that end of the result, and spoils only rows near it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub stride: i64,
    pub spread: i64,
    /// How far the result's first row reaches before the operand's start: the padding there.
    pub before: i64,
    /// The most that its last row reaches past the operand's end. It is negative where the last rows are not read.
    pub after: i64,
    /// The most rows by which the operand may be shorter than the result times `stride / spread`.
    pub shortfall: i64,
    /// The fewest rows that the kernel takes.
    pub least: i64,
}

/// What a range of the result's rows needs of one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// The same rows of that axis.
    Rows(usize),
    /// Likewise, unless the axis turns out to have one row, which is broadcast.
    RowsOrOne(usize),
    Window(usize, Window),
    /// The same elements, under another shape.
    Regrouped,
}

/// How a piece's node differs from the whole one's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Change {
    #[default]
    None,
    /// It becomes a reshape of its first operand to the piece's shape.
    Reshape,
    /// The positional argument at `position` holds the result's dims, from the axis `from` on.
    Sizes { position: usize, from: usize },
}

/// How to compute some rows of a node's result.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Split {
    /// By place among the node's inputs. The others are needed whole.
    pub needs: SmallVec<[(usize, Need); 2]>,
    /// Every result has those rows on that axis, and not only the first.
    pub all_results: bool,
    pub change: Change,
    /// The runtime's kernel fails on a piece without rows.
    pub refuses_empty: bool,
}

/// What a node costs beyond reading its operands and writing its results.
#[derive(Clone, Debug)]
pub(crate) struct Effort {
    /// Multiply-adds for each element of the first result.
    pub depth: Expr,
    /// The bytes that a runtime's kernel holds while it runs.
    pub workspace: Expr,
}

impl Effort {
    pub(crate) fn of_depth(depth: Expr) -> Self {
        Self { depth, workspace: Expr::ZERO }
    }
}

/// An operator's part in shrinking.
#[derive(Clone, Copy)]
pub(crate) struct Axes {
    /// For an axis of the first result.
    pub split: fn(&Site, usize) -> Option<Split>,
    pub effort: fn(&Site) -> Option<Effort>,
}

type AxisRow = Listed<Axes>;

/// The rule of an elementwise operator that no row lists.
const ELEMENTWISE: Axes = light("", shared::broadcast).1;

const fn light(names: &'static str, split: fn(&Site, usize) -> Option<Split>) -> AxisRow {
    (names, Axes { split, effort: |_| None })
}

const fn heavy(
    names: &'static str,
    split: fn(&Site, usize) -> Option<Split>,
    effort: fn(&Site) -> Option<Effort>,
) -> AxisRow {
    (names, Axes { split, effort })
}

impl Split {
    pub(crate) fn of(needs: impl IntoIterator<Item = (usize, Need)>) -> Self {
        Self { needs: needs.into_iter().collect(), ..Self::default() }
    }

    pub(crate) fn and(mut self, needs: impl IntoIterator<Item = (usize, Need)>) -> Self {
        self.needs.extend(needs);
        self
    }

    pub(crate) fn for_all_results(self) -> Self {
        Self { all_results: true, ..self }
    }

    pub(crate) fn never_empty(self) -> Self {
        Self { refuses_empty: true, ..self }
    }

    pub(crate) fn with(self, change: Change) -> Self {
        Self { change, ..self }
    }
}
