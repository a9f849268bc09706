//! File readers.

#[cfg(any(feature = "pt2", feature = "torchscript"))]
mod pickle;
#[cfg(feature = "torchscript")]
mod torchscript;
