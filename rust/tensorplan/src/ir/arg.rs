//! What a node is called with: values of the graph, literals, subgraphs and lists of them.

use std::fmt;
use std::sync::Arc;

use super::{BlockId, DType, Fact, Tensor, ValueId};

/// Where PyTorch keeps a tensor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    /// `cpu`, `cuda`, `meta` and so on.
    pub kind: Arc<str>,
    /// Which one, if the file says.
    pub index: Option<i32>,
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind)?;
        self.index.map_or(Ok(()), |index| write!(f, ":{index}"))
    }
}

/// `torch.layout`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are PyTorch's")]
pub enum Layout {
    Strided,
    SparseCoo,
    SparseCsr,
    SparseCsc,
    SparseBsr,
    SparseBsc,
    Mkldnn,
}

impl Layout {
    /// Its name in `torch`.
    pub fn name(self) -> &'static str {
        ["strided", "sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc", "_mkldnn"][self as usize]
    }
}

/// `torch.memory_format`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are PyTorch's")]
pub enum MemoryFormat {
    Contiguous,
    ChannelsLast,
    ChannelsLast3d,
    Preserve,
}

impl MemoryFormat {
    /// Its name in `torch`.
    pub fn name(self) -> &'static str {
        ["contiguous_format", "channels_last", "channels_last_3d", "preserve_format"][self as usize]
    }
}

/// One argument of a node, or one input or output of a graph.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Arg {
    /// `None`, or an ONNX input that is left out.
    #[default]
    None,
    /// A value of the graph: a tensor, a size, a custom object.
    Value(ValueId),
    /// A literal.
    Bool(bool),
    /// A literal.
    Int(i64),
    /// A literal.
    Float(f64),
    /// A literal: its real and imaginary part.
    Complex(f64, f64),
    /// A literal.
    Str(Arc<str>),
    /// An element type.
    DType(DType),
    /// A tensor layout.
    Layout(Layout),
    /// A memory format.
    MemoryFormat(MemoryFormat),
    /// A device.
    Device(Box<Device>),
    /// An operator that a higher-order one calls, by its full name.
    Operator(Arc<str>),
    /// A subgraph.
    Graph(BlockId),
    /// A constant tensor.
    Tensor(Arc<Tensor>),
    /// A list of any of these.
    List(Box<[Arg]>),
    /// Arguments by name.
    Map(Box<[(Arc<str>, Arg)]>),
}

impl Arg {
    /// The literal of a kind (`dtype`, `layout`, `memory_format`, `device` or `operator`) with that name.
    ///
    /// # Errors
    /// If there is none.
    pub fn named(kind: &str, name: &str) -> crate::Result<Self> {
        use Layout::{Mkldnn, SparseBsc, SparseBsr, SparseCoo, SparseCsc, SparseCsr, Strided};
        use MemoryFormat::{ChannelsLast, ChannelsLast3d, Contiguous, Preserve};
        let layouts = [Strided, SparseCoo, SparseCsr, SparseCsc, SparseBsr, SparseBsc, Mkldnn];
        let formats = [Contiguous, ChannelsLast, ChannelsLast3d, Preserve];
        let device = |kind: &str, index| Self::Device(Box::new(Device { kind: kind.into(), index }));
        let found = match (kind, name.split_once(':')) {
            ("dtype", _) => Some(Self::DType(name.parse()?)),
            ("layout", _) => layouts.into_iter().find(|layout| layout.name() == name).map(Self::Layout),
            ("memory_format", _) => formats.into_iter().find(|format| format.name() == name).map(Self::MemoryFormat),
            ("device", None) => Some(device(name, None)),
            ("device", Some((kind, index))) => index.parse().ok().map(|index| device(kind, Some(index))),
            ("operator", _) => Some(Self::Operator(name.into())),
            _ => None,
        };
        found.ok_or_else(|| crate::error::err!(Usage, "there is no {kind} called {name:?}"))
    }

    /// The value, if it is one.
    pub fn as_value(&self) -> Option<ValueId> {
        if let Self::Value(value) = self { Some(*value) } else { None }
    }

    /// Calls `visit` on everything in it that is not a list or a map, in order.
    pub(crate) fn for_each_leaf<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        match self {
            Self::List(items) => items.iter().for_each(|item| item.for_each_leaf(visit)),
            Self::Map(items) => items.iter().for_each(|item| item.1.for_each_leaf(visit)),
            leaf => visit(leaf),
        }
    }

    pub(crate) fn values(&self) -> smallvec::SmallVec<[ValueId; 4]> {
        let mut found = smallvec::SmallVec::new();
        self.for_each_leaf(&mut |leaf| found.extend(leaf.as_value()));
        found
    }
}

/// An argument in its place in a call. An ONNX node's inputs are positional and nameless, its attributes keywords.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Argument {
    /// The operator's name for the parameter, or empty.
    pub name: Arc<str>,
    /// What is passed.
    pub arg: Arg,
    /// Whether it is passed by keyword.
    pub keyword: bool,
}

/// One argument of a [`Call`](crate::Call).
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "callers build `Fact(fact)`, which a box would break")]
pub enum CallOperand {
    /// A tensor or a symbolic number. An ATen tensor without strides is taken to be contiguous.
    Fact(Fact),
    /// A literal.
    Literal(Arg),
    /// A list of either.
    List(Vec<CallOperand>),
}
