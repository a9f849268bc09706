//! The load-time half of an ML runtime.
#![warn(missing_docs)]

pub mod class;
mod error;
mod limits;
pub mod order;
pub mod pack;
mod read;
mod watch;

pub use error::{Error, ErrorKind, Result};
pub use limits::Limits;
pub use watch::{Progress, Watch};
