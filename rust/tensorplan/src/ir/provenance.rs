//! Where in the author's code a node came from. Most of a graph's file is this, so it is decoded only on request.

use bytes::Bytes;

use super::{Device, Value};

/// Where in the author's code a node came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Provenance {
    /// The path and class of each module that was running, outermost first. The root's path is empty.
    pub modules: Vec<(String, String)>,
    /// The Python stack, as the file has it.
    pub stack_trace: Option<String>,
    /// Whatever else the file says of the node.
    pub other: Vec<(String, String)>,
}

impl Provenance {
    /// The dotted path of the innermost module.
    pub fn module_path(&self) -> &str {
        self.modules.last().map_or("", |module| &module.0)
    }
}

/// What a `.pt2` says of how a tensor was traced.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Traced {
    pub device: Device,
    /// The release records the dtypes of an autocast region as if it were none.
    pub ignores_autocast: bool,
}

impl Value {
    pub(crate) fn traced(&self) -> Option<&Traced> {
        self.declared.as_ref()?.traced.as_deref()
    }

    pub(crate) fn device(&self) -> Option<&Device> {
        self.traced().map(|traced| &traced.device)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Metadata {
    #[default]
    None,
    /// A piece of the file, and the reader's function that understands it.
    Encoded(Bytes, fn(&[u8]) -> Provenance),
}

impl Metadata {
    pub(super) fn decode(&self) -> Provenance {
        match self {
            Self::None => Provenance::default(),
            Self::Encoded(bytes, decode) => decode(bytes),
        }
    }
}
