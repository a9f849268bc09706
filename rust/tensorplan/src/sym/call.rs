//! Builds any operation from its operands, through the constructor that keeps it canonical.

use super::{Expr, Func};

impl Expr {
    /// Unknown, if the operands are too few or too many.
    pub(crate) fn call(func: Func, operands: &[Self]) -> Self {
        let each = operands.iter().cloned();
        match (func, operands) {
            (Func::Add, _) => each.sum(),
            (Func::Mul, _) => each.product(),
            (Func::Min, _) => each.reduce(|a, b| a.min(b)).unwrap_or_default(),
            (Func::Max, _) => each.reduce(|a, b| a.max(b)).unwrap_or_default(),
            (Func::And | Func::Or, _) => Self::connect(func, each),
            (Func::FloorDiv, [a, b]) => a.floor_div(b),
            (Func::Mod, [a, b]) => a.modulo(b),
            (Func::Pow, [a, b]) => a.pow(b),
            (Func::TrueDiv, [a, b]) => a.true_div(b),
            (Func::BitAnd, [a, b]) if a.is_bit() && b.is_bit() => a.and(b),
            (Func::BitOr, [a, b]) if a.is_bit() && b.is_bit() => a.or(b),
            (Func::BitAnd | Func::BitOr | Func::BitXor, [a, b]) => Self::plain(func, a, b),
            (Func::IsZero, [a]) => a.is_zero(),
            (Func::NotZero, [a]) => a.truth(),
            (Func::NotNegative, [a]) => a.not_negative(),
            (Func::If, [condition, a, b]) => condition.select(a, b),
            (Func::Floor, [a]) => a.floor(),
            (Func::Ceil, [a]) => a.ceil(),
            (Func::Round, [a]) => a.round(),
            (Func::Single, [a]) => a.to_f32(),
            (Func::Scaled, [a]) => a.scaled(&Self::ONE),
            _ => Self::UNKNOWN,
        }
    }

    pub(super) fn is_bit(&self) -> bool {
        !self.is_float() && self.range().min >= 0 && self.range().max <= 1
    }
}
