//! The ids of a graph's parts. Only a graph's builder makes them, so each is in range for the tables of its own graph.

use crate::table::ids;

ids! {
    /// A value of a graph or of one of its subgraphs.
    pub ValueId;
    /// A node of a graph or of one of its subgraphs.
    pub NodeId;
    /// The top level of a graph, or a subgraph.
    pub BlockId;
    /// One of the distinct operators that a graph uses.
    pub(crate) OpId;
}

impl BlockId {
    /// The top level.
    pub const ROOT: Self = Self(0);
}
