//! What an analysis over a range of sizes relies on. Rules state conditions on the input sizes as they go. At sizes that
//! meet them all, the analysis is the one that those sizes would get; any others get an analysis of their own.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::SymbolValues;
use crate::ir::NodeId;
use crate::ops::Stake;
use crate::sym::{Expr, Register, Registers, TapeBuilder};

#[derive(Clone, Debug)]
pub(crate) struct Condition {
    pub holds: Expr,
    pub stake: Stake,
    /// The first node that relied on it.
    pub node: Option<NodeId>,
}

/// In the order in which they were stated. Each is worked out taking those before it to hold.
#[derive(Clone, Debug, Default)]
pub(crate) struct Conditions(IndexMap<(Expr, Stake), Condition, FxBuildHasher>);

impl Conditions {
    /// Says whether it is new. One that the input sizes do not decide never holds.
    pub(crate) fn add(&mut self, holds: Expr, stake: Stake, node: Option<NodeId>) -> bool {
        let before = self.0.len();
        let holds = if holds.is_known() && !holds.is_data_dependent() { holds } else { Expr::ZERO };
        if holds != 1 {
            self.0.entry((holds.clone(), stake)).or_insert(Condition { holds, stake, node });
        }
        self.0.len() > before
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &Condition> {
        self.0.values()
    }

    pub(crate) fn of(&self, stake: Stake) -> impl Iterator<Item = &Expr> {
        self.iter().filter(move |condition| condition.stake == stake).map(|condition| &condition.holds)
    }
}

/// What conditions say of some sizes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Verdict<'a> {
    /// The analysis holds there.
    Holds,
    /// The model does not run there.
    Fails(&'a Condition),
    /// Only an analysis of those sizes can tell.
    Open,
}

impl<'a> Verdict<'a> {
    /// From each condition, in order, with its value at some sizes or over a range of them.
    pub(crate) fn of(values: impl IntoIterator<Item = (&'a Condition, Expr)>) -> Self {
        let mut verdict = Self::Holds;
        for (condition, value) in values.into_iter().filter(|pair| pair.1 != 1) {
            match condition.stake {
                Stake::Run if value == 0 => return Self::Fails(condition),
                // Where the model runs, a condition for running holds.
                Stake::Run if value.term().is_some() => {}
                Stake::Layout => verdict = Self::Open,
                _ => return Self::Open,
            }
        }
        verdict
    }
}

/// Conditions as instructions of a tape.
#[derive(Clone, Debug)]
pub(crate) struct Checks(Vec<(Condition, Register)>);

impl Checks {
    pub(crate) fn new<'a>(conditions: impl Iterator<Item = &'a Condition>, tape: &mut TapeBuilder) -> Self {
        Self(conditions.map(|condition| (condition.clone(), tape.add(&condition.holds))).collect())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &(Condition, Register)> {
        self.0.iter()
    }

    /// `registers` are those of the tape's run at `sizes`.
    pub(crate) fn verdict(&self, sizes: &SymbolValues, registers: &Registers) -> Verdict<'_> {
        // The algebra takes whole numbers to be exact as floats.
        let is_exact = |size: &Expr| size.as_int().is_none_or(|size| size.unsigned_abs() <= 1 << 53);
        match Verdict::of(self.0.iter().map(|(condition, register)| (condition, registers.expr(*register)))) {
            Verdict::Holds if !sizes.values().all(is_exact) => Verdict::Open,
            verdict => verdict,
        }
    }

    /// The first condition for running that is not met. It words best why an analysis of those sizes failed.
    pub(crate) fn unmet(&self, registers: &Registers) -> Option<&Condition> {
        let broken = self.0.iter().filter(|check| registers.expr(check.1) != 1).map(|check| &check.0);
        broken.take_while(|condition| condition.stake != Stake::Shapes).find(|condition| condition.stake == Stake::Run)
    }
}
