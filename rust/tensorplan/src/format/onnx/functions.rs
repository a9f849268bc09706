//! A model's local functions. Each call gets a copy of the body, so the size of all copies is worked out, and checked
//! against the limits, before the first is made.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::opsets::{Opsets, canonical};
use super::proto::{self, decode};
use crate::error::{Result, ensure};
use crate::limits::Limits;

/// About the memory that a copy takes once it is planned: for each node and each of its results, and for each argument.
const BYTES_PER_RESULT: u64 = 2048;
const BYTES_PER_ARGUMENT: u64 = 256;

const TOO_FAR: &str = "the calls of functions expand too far";

pub(super) struct Function {
    pub proto: proto::Function,
    pub opsets: Opsets,
    /// The length of its message.
    pub bytes: usize,
}

impl Function {
    pub(super) fn name(&self) -> String {
        String::from_utf8_lossy(&self.proto.name).into_owned()
    }
}

pub(super) struct Functions {
    all: Vec<Function>,
    /// By domain, name and overload.
    index: FxHashMap<[Bytes; 3], usize>,
}

impl Functions {
    pub(super) fn new(messages: &[Bytes]) -> Result<Self> {
        let mut all = Vec::new();
        let mut index = FxHashMap::default();
        for message in messages {
            let proto: proto::Function = decode(message)?;
            let key = [canonical(&proto.domain), proto.name.clone(), proto.overload.clone()];
            let function = Function { opsets: Opsets::new(&proto.opset_import), proto, bytes: message.len() };
            let earlier = *index.entry(key).or_insert(all.len());
            let same = messages.get(earlier) == Some(message);
            ensure!(same, Format, "the function {:?} is defined twice", function.name());
            all.push(function);
        }
        Ok(Self { all, index })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        self.all.iter().map(Function::name)
    }

    /// The function that a node calls, with its place among them.
    pub(super) fn called_by(&self, node: &proto::Node) -> Option<(usize, &Function)> {
        if self.all.is_empty() {
            return None;
        }
        let place = *self.index.get(&[canonical(&node.domain), node.op_type.clone(), node.overload.clone()])?;
        Some((place, self.all.get(place)?))
    }

    /// Refuses a graph whose calls recurse, or expand past the limits.
    pub(super) fn check_expansion(&self, nodes: &[Bytes], limits: &Limits) -> Result<()> {
        if self.all.is_empty() {
            return Ok(());
        }
        let mut census = Census { functions: self, limits, sizes: FxHashMap::default(), written_bytes: 0 };
        let size = census.of_nodes(nodes, 0)?;
        let inflated = size.copied_bytes.saturating_sub(census.written_bytes);
        limits.check_inflated_bytes(inflated).map_err(|error| error.at(TOO_FAR))
    }
}

#[derive(Clone, Copy, Default)]
struct Size {
    nodes: u64,
    /// The memory that these nodes and the copies of the functions that they call take.
    copied_bytes: u64,
}

struct Census<'a> {
    functions: &'a Functions,
    limits: &'a Limits,
    sizes: FxHashMap<usize, Size>,
    /// The memory of the nodes that were seen, each counted once. The size of the file bounds it, so no limit does.
    written_bytes: u64,
}

impl Census<'_> {
    fn of_nodes(&mut self, nodes: &[Bytes], depth: u64) -> Result<Size> {
        self.limits.check_nesting_depth(depth).map_err(|error| error.at("functions and subgraphs nest or recurse"))?;
        let mut size = Size { nodes: nodes.len() as u64, copied_bytes: 0 };
        for message in nodes {
            let node: proto::Node = decode(message)?;
            let bytes = (1 + node.output.len() as u64) * BYTES_PER_RESULT
                + (node.input.len() + node.attribute.len()) as u64 * BYTES_PER_ARGUMENT;
            self.written_bytes = self.written_bytes.saturating_add(bytes);
            size = self.sum(size, Size { nodes: 0, copied_bytes: bytes })?;
            for attribute in &node.attribute {
                let attribute: proto::Attribute = decode(attribute)?;
                for graph in attribute.g.iter().chain(&attribute.graphs) {
                    let inner = self.of_nodes(&decode::<proto::Graph>(graph)?.node, depth + 1)?;
                    size = self.sum(size, inner)?;
                }
            }
            if let Some((place, function)) = self.functions.called_by(&node) {
                let body = self.of_function(place, function, depth + 1)?;
                size = self.sum(size, body)?;
            }
        }
        Ok(size)
    }

    fn of_function(&mut self, place: usize, function: &Function, depth: u64) -> Result<Size> {
        if let Some(known) = self.sizes.get(&place) {
            return Ok(*known);
        }
        let body = self.of_nodes(&function.proto.node, depth)?;
        let size = self.sum(body, Size { nodes: 0, copied_bytes: function.bytes as u64 })?;
        self.sizes.insert(place, size);
        Ok(size)
    }

    fn sum(&self, a: Size, b: Size) -> Result<Size> {
        let nodes = a.nodes.saturating_add(b.nodes);
        let copied_bytes = a.copied_bytes.saturating_add(b.copied_bytes);
        self.limits.check_nodes(nodes).map_err(|error| error.at(TOO_FAR))?;
        Ok(Size { nodes, copied_bytes })
    }
}
