//! The load-time half of an ML runtime. It opens a `torch.export`, ONNX or TFLite model with no framework installed, and
//! gives its signature, classes and weights, every tensor's symbolic shape, an execution order and the smallest memory
//! arena. [`Model::shrink`] rewrites a model to need less than that.
//!
//! ```no_run
//! use tensorplan::{Bindings, Model, PlanOptions};
//!
//! let model = Model::open("model.pt2")?;
//! let plan = model.plan(&Bindings::new().shape("input_ids", [4, 512]), &PlanOptions::default())?;
//! model.verify(&plan)?;
//!
//! let graph = model.graph()?;
//! for &position in plan.order() {
//!     let node = graph.root().nodes()[position as usize];
//!     for &result in graph[node].outputs().iter().flatten() {
//!         println!("{} gives {} at {:?}", graph.op(node), graph[result].name(), plan.offset_of(graph[result].name()));
//!     }
//! }
//! # Ok::<(), tensorplan::Error>(())
//! ```
//!
//! Start at [`Model`]. [`schedule`], [`order`] and [`pack`] work on graphs and buffers of your own, [`class`] holds the
//! type system, [`edit`] builds graphs without files, and [`custom`] describes operators that the table lacks.
//!
//! Each file format is a cargo feature, on by default: `pt2`, `onnx`, `tflite` and `torchscript`.
#![warn(missing_docs)]
#![cfg_attr(
    not(all(feature = "onnx", feature = "pt2", feature = "tflite", feature = "torchscript")),
    allow(dead_code, unused_imports, reason = "shared code serves the file formats that are left out too")
)]

mod alias;
pub mod class;
pub mod custom;
pub mod edit;
mod error;
mod format;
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
pub mod schedule;
#[cfg(test)]
mod seeded;
mod shapes;
pub mod shrink;
mod sym;
mod table;
#[cfg(feature = "tflite")]
pub mod tflite;
mod watch;

/// The type of [`Tensor::data`]: shared bytes that keep the file's map alive.
pub use bytes::Bytes;
pub use error::{Error, ErrorKind, Hint, Location, Result};
pub use format::Format;
pub use ir::{
    Arg, Argument, Block, BlockId, CallOperand, DType, Device, Fact, Graph, InputRole, Layout, MemoryFormat, Node,
    NodeId, OpName, Operand, OutputRole, Provenance, Signature, Spec, Tensor, Value, ValueId, ValueKind, Weight,
    WeightKind, Weights,
};
pub use limits::Limits;
pub use model::{LoadOptions, Model};
pub use plan::{
    BlockPlan, BoundSizes, Buffer, Counted, DynamicPlan, Fit, Footprint, Growth, Peak, Place, Placement, Plan,
    PlanOptions, State, SubgraphPlan, WeightNodes,
};
pub use shapes::{Bindings, Call, CallEffects, Entry, Facts, ShapeProgram, Shapes, Size, Source, supported_operators};
pub use sym::{Expr, Symbol};
pub use watch::{Progress, Watch};

const _: () = {
    const fn shared_between_threads<T: Send + Sync>() {}
    shared_between_threads::<(Model, Plan, DynamicPlan, ShapeProgram, Facts, Error)>();
};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
