//! What each operator does: its parameters and their defaults, what it aliases and writes, and its shape rule.

mod aten;
pub(crate) mod axes;
mod context;
mod dialect;
mod effects;
pub(crate) mod index;
pub(crate) mod onnx;
mod operator;
mod registry;
mod shared;
pub(crate) mod tflite;

pub(crate) use aten::is_row_major;
pub(crate) use context::{Context, Host, Key, Operand, Outcome, Returned, Stop, WorkedOut, literal_fact};
pub(crate) use dialect::{Conventions, RuntimeRules};
pub(crate) use effects::{Alias, Effects, Stake};
pub(crate) use operator::{Aliasing, Operator, Param, Rule};
pub(crate) use registry::Registry;
