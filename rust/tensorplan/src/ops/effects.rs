//! What one node does to memory and to the order of things, given the facts of its inputs.

use smallvec::SmallVec;

use crate::ir::{BlockId, ValueId};

/// Whose memory a result is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Alias {
    /// Its own.
    #[default]
    Fresh,
    /// That value's, at every size.
    View(ValueId),
    /// That value's at some of the sizes in range and its own at others. The result's fact has the layout of the
    /// copy, and a plan makes it one unless either side is written later.
    Sometimes(ValueId),
    /// Its own, or that of any of these. It gets room, and is ordered as one storage with them.
    Maybe(Box<[ValueId]>),
    /// The file's, outside the arena.
    Constant,
}

impl Alias {
    /// The values whose memory it may be.
    pub(crate) fn bases(&self) -> &[ValueId] {
        match self {
            Self::Fresh | Self::Constant => &[],
            Self::View(base) | Self::Sometimes(base) => std::slice::from_ref(base),
            Self::Maybe(bases) => bases,
        }
    }

    /// A result that is one or the other, as after a branch.
    pub(crate) fn either(&self, other: &Self) -> Self {
        let mut bases = [self.bases(), other.bases()].concat();
        bases.sort_unstable();
        bases.dedup();
        match self {
            Self::View(_) if self == other => self.clone(),
            _ if bases.is_empty() => Self::Fresh,
            _ => Self::Maybe(bases.into()),
        }
    }
}

/// What a rule's condition on the input sizes is needed for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stake {
    /// The model fails without it.
    Run,
    /// The model runs without it, but its shapes are then others.
    Shapes,
    /// Without it, more may be known at fixed sizes: a bound may be a number, or a node may turn out to fail.
    Detail,
    /// Without it the shapes stand, but strides and views may differ.
    Layout,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Effects {
    /// One for each output.
    pub aliases: SmallVec<[Alias; 1]>,
    /// The inputs whose elements it may write.
    pub writes: SmallVec<[ValueId; 2]>,
    /// The subgraphs that it may run.
    pub runs: SmallVec<[BlockId; 2]>,
    /// It is sure to run none of its subgraphs, as a loop of no trips is.
    pub idle: bool,
    /// Pairs of a result and an input that a description allows it to overwrite.
    pub overwrites: Vec<(ValueId, ValueId)>,
    /// See the fields of the same names in [`Operator`](super::Operator).
    pub updates: Option<ValueId>,
    pub random: bool,
    pub assertion: bool,
    pub elementwise: bool,
    pub copies: bool,
    pub metadata_only: bool,
    pub known: bool,
}
