//! What an axis rule sees: one node, with the symbolic shapes that its operands and first result have where it runs.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::ir::{Arg, Fact, Node, ValueId};
use crate::ops::{Key, Operator, shared};
use crate::sym::Expr;
use crate::table::Table;

pub(crate) struct Site<'a> {
    pub node: &'a Node,
    pub operator: &'a Operator,
    /// The opset of its operator, or 0.
    pub version: i64,
    /// For dtypes and constant contents. Shapes may differ, since the node may be part of a piece already.
    pub facts: &'a Table<ValueId, Arc<Fact>>,
    /// One for each of the node's inputs. A plain number has no dims.
    pub shapes: &'a [&'a [Expr]],
    pub result: &'a [Expr],
}

impl<'a> Site<'a> {
    pub(crate) fn arg(&self, key: impl Key) -> Option<&'a Arg> {
        key.find(self.node, self.operator).filter(|arg| **arg != Arg::None)
    }

    /// The places among the node's inputs of the values in an argument.
    pub(crate) fn operands(&self, key: impl Key) -> std::ops::Range<usize> {
        let mut start = 0;
        for argument in &self.node.arguments {
            let count = argument.arg.values().len();
            if self.arg(key).is_some_and(|arg| std::ptr::eq(arg, &argument.arg)) {
                return start..start + count;
            }
            start += count;
        }
        0..0
    }

    pub(crate) fn operand(&self, key: impl Key) -> Option<usize> {
        self.operands(key).next()
    }

    pub(crate) fn shape(&self, key: impl Key) -> Option<&'a [Expr]> {
        self.shapes.get(self.operand(key)?).copied()
    }

    pub(crate) fn rank(&self, key: impl Key) -> Option<usize> {
        self.shape(key).map(<[Expr]>::len)
    }

    /// The numbers in an argument: a literal, a list, or a tensor whose contents are known.
    pub(crate) fn numbers(&self, key: impl Key) -> Option<SmallVec<[Expr; 4]>> {
        let mut found = Some(SmallVec::new());
        self.arg(key)?.for_each_leaf(&mut |leaf| {
            let numbers: Option<Arc<[Expr]>> = match leaf {
                Arg::Int(number) => Some([Expr::int(*number)].into()),
                Arg::Bool(truth) => Some([Expr::bool(*truth)].into()),
                Arg::Float(number) => Some([Expr::float(*number)].into()),
                Arg::Value(value) => self.facts[*value].contents(),
                _ => None,
            };
            match (found.as_mut(), numbers) {
                (Some(found), Some(numbers)) => found.extend(numbers.iter().cloned()),
                _ => found = None,
            }
        });
        found
    }

    pub(crate) fn ints(&self, key: impl Key) -> Option<SmallVec<[i64; 4]>> {
        self.numbers(key)?.iter().map(Expr::as_int).collect()
    }

    /// The default stands only for an argument that is absent, never for one that is not known.
    pub(crate) fn int_or(&self, key: impl Key, default: i64) -> Option<i64> {
        if self.arg(key).is_none() { Some(default) } else { self.ints(key)?.first().copied() }
    }

    /// The entry for one spatial axis, in a list that may have one entry for all, or be absent or empty.
    pub(crate) fn along(&self, key: impl Key, place: usize, default: i64) -> Option<i64> {
        match self.arg(key).map_or(Some(SmallVec::new()), |_| self.ints(key))?[..] {
            [] => Some(default),
            [only] => Some(only),
            ref all => all.get(place).copied(),
        }
    }

    pub(crate) fn text(&self, key: impl Key) -> Option<&'a str> {
        if let Arg::Str(text) = self.arg(key)? { Some(text) } else { None }
    }

    /// An axis of a tensor of that rank, which may count from the end.
    pub(crate) fn axis_or(&self, key: impl Key, default: i64, rank: usize) -> Option<usize> {
        shared::axis(self.int_or(key, default)?, rank).ok()
    }

    pub(crate) fn axes(&self, key: impl Key, rank: usize) -> Option<SmallVec<[usize; 4]>> {
        self.ints(key)?.iter().map(|&axis| shared::axis(axis, rank).ok()).collect()
    }
}
