//! The one representation of every format: graphs, what is known of a value, weights and the signature.
//! A graph is validated once, by its builder, and never changes after that.

mod arg;
mod builder;
mod dtype;
mod fact;
mod graph;
mod ids;
pub(crate) mod layout;
mod provenance;
mod signature;
mod tensor;
mod weights;

pub use arg::{Arg, Argument, CallOperand, Device, Layout, MemoryFormat};
pub(crate) use builder::{GraphBuilder, NewNode};
pub use dtype::DType;
pub(crate) use fact::{Contents, Dims, Members, Run, show_dims};
pub use fact::{Fact, ValueKind};
pub use graph::{Block, Graph, Node, OpName, Value};
pub(crate) use graph::{Dialect, NameMap};
pub(crate) use ids::OpId;
pub use ids::{BlockId, NodeId, ValueId};
pub use provenance::Provenance;
pub(crate) use provenance::{Metadata, Traced};
pub use signature::*;
pub(crate) use tensor::Storage;
pub use tensor::Tensor;
pub use weights::{Weight, WeightKind, Weights};
