//! Symbolic integers. An [`Expr`] is immutable, canonical when built, and knows its range.
//! Arithmetic never fails: what overflows or cannot be known becomes a value that says so and absorbs the rest.

mod bounds;
mod call;
mod counter;
mod divide;
mod expr;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzz;
mod logic;
mod number;
mod parse;
mod poly;
mod print;
mod range;
mod real;
mod tape;

pub(crate) use counter::Counter;
pub use expr::{Expr, Symbol};
pub(crate) use expr::{Origin, Term};
pub(crate) use number::Func;
pub(crate) use parse::{is_identifier, parse, parse_size};
pub(crate) use poly::gcd;
pub(crate) use range::Range;
pub(crate) use tape::{Register, Registers, Tape, TapeBuilder};
