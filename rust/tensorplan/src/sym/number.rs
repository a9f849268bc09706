//! Plain numbers and what each operation does to them. Folding and the shape program both evaluate here.

use std::cmp::Ordering;

use crate::error::{Error, err};

/// Why there is no number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Missing {
    Unknown,
    Overflow,
    /// A division by zero, or the like.
    Undefined,
}

impl Missing {
    pub(crate) fn error(self) -> Error {
        match self {
            Self::Unknown => err!(Shape, "a size is unknown"),
            Self::Overflow => err!(Overflow, "a size overflows 64 bits"),
            Self::Undefined => err!(Binding, "a size is undefined: it divides by zero"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Number {
    Int(i64),
    /// The bits of a float that is not a small whole number.
    Float(u64),
    Missing(Missing),
}

/// An operation. Truth is 1 and falsehood 0; division and remainder round as Python's do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Func {
    /// In an expression only on floats: integers form polynomials. Likewise `Mul`.
    Add,
    Mul,
    FloorDiv,
    Mod,
    Min,
    Max,
    Pow,
    BitAnd,
    BitOr,
    BitXor,
    IsZero,
    NotZero,
    NotNegative,
    And,
    Or,
    /// Condition, then, else.
    If,
    TrueDiv,
    Floor,
    Ceil,
    /// To nearest, ties to even.
    Round,
    /// To the nearest float32.
    Single,
    /// Down to an integer, from the number or from its nearest float32, whichever is greater.
    Scaled,
}

impl Number {
    pub(crate) fn float(value: f64) -> Self {
        let whole = value.fract() == 0.0 && value.abs() <= 2f64.powi(53);
        if whole { Self::Int(value as i64) } else { Self::Float(value.to_bits()) }
    }

    pub(crate) fn as_f64(self) -> Option<f64> {
        match self {
            Self::Int(value) => Some(value as f64),
            Self::Float(bits) => Some(f64::from_bits(bits)),
            Self::Missing(_) => None,
        }
    }

    pub(crate) fn int(self) -> Result<i64, Error> {
        match self {
            Self::Int(value) => Ok(value),
            Self::Float(bits) => Err(err!(Binding, "{} is not an integer", f64::from_bits(bits))),
            Self::Missing(why) => Err(why.error()),
        }
    }

    fn checked(value: Option<i64>) -> Self {
        value.map_or(Self::Missing(Missing::Overflow), Self::Int)
    }
}

impl Func {
    /// The result for up to three operands; those past the operation's own are ignored.
    #[inline]
    pub(crate) fn apply(self, a: Number, b: Number, c: Number) -> Number {
        use Number::Int;
        match (self, a, b) {
            (Self::Add, Int(a), Int(b)) => Number::checked(a.checked_add(b)),
            (Self::Mul, Int(a), Int(b)) => Number::checked(a.checked_mul(b)),
            (Self::Max, Int(a), Int(b)) => Int(a.max(b)),
            (Self::Min, Int(a), Int(b)) => Int(a.min(b)),
            _ => self.apply_rare(a, b, c),
        }
    }

    pub(crate) fn is_unary(self) -> bool {
        use Func::{Ceil, Floor, IsZero, NotNegative, NotZero, Round, Scaled, Single};
        matches!(self, IsZero | NotZero | NotNegative | Floor | Ceil | Round | Single | Scaled)
    }

    fn apply_rare(self, a: Number, b: Number, c: Number) -> Number {
        use Number::Int;
        let b = if self.is_unary() { a } else { b };
        match (self, a, b) {
            (Self::If, Int(condition), _) => return if condition == 0 { c } else { b },
            (Self::And, Int(0), _) | (Self::And, _, Int(0)) => return Int(0),
            (Self::Or, Int(1), _) | (Self::Or, _, Int(1)) => return Int(1),
            (_, missing @ Number::Missing(_), _) | (_, _, missing @ Number::Missing(_)) => return missing,
            (Self::FloorDiv | Self::Mod, _, Int(0)) => return Number::Missing(Missing::Undefined),
            (Self::FloorDiv, Int(a), Int(b)) => return Number::checked(floor_div(a.into(), b.into()).try_into().ok()),
            (Self::Mod, Int(a), Int(b)) => {
                let rest = i128::from(a) - floor_div(a.into(), b.into()) * i128::from(b);
                return Number::checked(rest.try_into().ok());
            }
            (Self::Pow, Int(a), Int(b @ 0..)) => {
                return Number::checked(a.checked_pow(u32::try_from(b).unwrap_or(64 + u32::from(b % 2 == 1))));
            }
            (Self::BitAnd | Self::And, Int(a), Int(b)) => return Int(a & b),
            (Self::BitOr | Self::Or, Int(a), Int(b)) => return Int(a | b),
            (Self::BitXor, Int(a), Int(b)) => return Int(a ^ b),
            (Self::Floor | Self::Ceil | Self::Round, Int(_), _) => return a,
            _ => {}
        }
        let (Some(x), Some(y)) = (a.as_f64(), b.as_f64()) else { return Number::Missing(Missing::Unknown) };
        let whole = |value: f64| Number::checked((value.abs() < 2f64.powi(63)).then_some(value as i64));
        match self {
            Self::Add => Number::float(x + y),
            Self::Mul => Number::float(x * y),
            Self::TrueDiv if y != 0.0 => Number::float(x / y),
            Self::FloorDiv => Number::float(((x - x % y) / y).round() - f64::from(x % y != 0.0 && x * y < 0.0)),
            Self::Mod => Number::float(if x % y != 0.0 && x * y < 0.0 { x % y + y } else { x % y }),
            Self::Pow if y == 0.5 => Number::float(x.sqrt()),
            Self::Pow => Number::float(x.powf(y)),
            Self::Min | Self::Max => match (x.partial_cmp(&y), self) {
                (None, _) => Number::float(f64::NAN),
                (Some(Ordering::Less), Self::Min) | (Some(Ordering::Greater), Self::Max) => a,
                _ => b,
            },
            Self::IsZero => Int((x == 0.0).into()),
            Self::NotZero => Int((x != 0.0).into()),
            Self::NotNegative => Int((x >= 0.0).into()),
            Self::Floor => whole(x.floor()),
            Self::Ceil => whole(x.ceil()),
            Self::Round => whole(x.round_ties_even()),
            Self::Single => Number::float(f64::from(x as f32)),
            Self::Scaled => whole(x.max(f64::from(x as f32)).floor()),
            _ => Number::Missing(Missing::Undefined),
        }
    }
}

/// `a // b`, for `b` other than 0.
pub(super) fn floor_div(a: i128, b: i128) -> i128 {
    if b < 0 { (-a).div_euclid(-b) } else { a.div_euclid(b) }
}
