//! The load-time half of an ML runtime.
#![warn(missing_docs)]

pub mod class;
mod error;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod ir;
mod limits;
mod model;
mod ops;
pub mod order;
pub mod pack;
mod plan;
mod read;
#[cfg(test)]
mod seeded;
mod shapes;
mod sym;
mod watch;

pub use error::{Error, ErrorKind, Result};
pub use ir::*;
pub use limits::Limits;
pub use model::{
    Bindings, Call, CallEffects, CallOperand, Counted, DynamicPlan, Fit, LoadOptions, Model, ShapeProgram, Shapes,
    Size, supported_operators,
};
pub use model::{custom, edit};
pub use plan::{
    BlockPlan, BoundSizes, Buffer, Footprint, Place, Placement, Plan, PlanOptions, State, SubgraphPlan, WeightNodes,
};
pub use read::Format;
pub use shapes::{Entry, Facts, Source};
pub use sym::{Expr, Symbol};
pub use watch::{Progress, Watch};
