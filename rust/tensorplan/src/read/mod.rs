//! File readers.

mod loaded;
#[cfg(feature = "onnx")]
pub(crate) mod onnx;
#[cfg(any(feature = "pt2", feature = "torchscript"))]
mod pickle;
#[cfg(feature = "torchscript")]
mod torchscript;

pub use loaded::Format;
pub(crate) use loaded::{InputSymbol, Loaded, Program};
