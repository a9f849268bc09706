//! What the user asks of a plan, and says of the runtime that will follow it. A plan records these.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
use crate::ir::{BlockId, Graph, NodeId};
use crate::order::Policy;
use crate::watch::Watch;

/// What the runtime does with nodes that depend on weights alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WeightNodes {
    /// It runs them on every call, like any other.
    #[default]
    Run,
    /// It runs them once at load, and keeps the results beside the weights.
    Load,
    /// It fuses them into their consumers, so their results never exist.
    Fuse,
}

/// How to plan. Every option that relies on the runtime is off by default.
///
/// ```
/// let mut options = tensorplan::PlanOptions::default();
/// options.in_place = true;
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PlanOptions {
    /// How to choose the order. A priority is given for each node by its position in the file.
    #[serde(skip)]
    pub order: Policy,
    /// Scales the searches' work budgets. The default is 1, and 0 searches nothing.
    #[serde(skip)]
    pub effort: f64,
    /// Hears of progress, and can stop the searches.
    #[serde(skip)]
    pub watch: Watch,
    /// Every buffer's offset and size is a multiple of this power of two. The default is 64.
    pub alignment: u64,
    /// Elementwise results may overwrite an input that dies at their node.
    pub in_place: bool,
    /// More operators whose kernels allow that, such as `aten.softmax`.
    pub in_place_add: Vec<String>,
    /// Operators whose kernels do not.
    pub in_place_remove: Vec<String>,
    /// Workspace bytes by operator, by node name, or by a top-level node's position in decimal.
    pub scratch: BTreeMap<String, u64>,
    /// A declared mutation is written straight into its state, where no later node reads the old value.
    pub write_back: bool,
    /// Names or patterns of outputs that lie in the caller's memory.
    pub caller_outputs: Vec<String>,
    /// What happens to nodes that depend on weights alone.
    pub weight_nodes: WeightNodes,
}

impl Default for PlanOptions {
    fn default() -> Self {
        Self {
            order: Policy::default(),
            effort: 1.0,
            watch: Watch::default(),
            alignment: 64,
            in_place: false,
            in_place_add: Vec::new(),
            in_place_remove: Vec::new(),
            scratch: BTreeMap::new(),
            write_back: false,
            caller_outputs: Vec::new(),
            weight_nodes: WeightNodes::Run,
        }
    }
}

impl PlanOptions {
    pub(crate) fn check(&self, graph: &Graph) -> Result<()> {
        let Self { alignment, effort, .. } = *self;
        ensure!(
            alignment.is_power_of_two() && alignment <= 1 << 30,
            Usage,
            "alignment must be a power of two up to 2^30, not {alignment}"
        );
        ensure!(effort.is_finite() && effort >= 0.0, Usage, "effort must be a finite number from 0 up, not {effort}");
        let changes_set = !self.in_place_add.is_empty() || !self.in_place_remove.is_empty();
        ensure!(
            self.in_place || !changes_set,
            Usage,
            "operators are added to or removed from the in-place set, but in-place reuse is off"
        );
        for (key, &bytes) in &self.scratch {
            let names_operator = graph.ops.iter().any(|(_, op)| op.is_called(key));
            let found = names_operator || graph.nodes.iter().any(|(node, _)| Self::names_node(graph, node, key));
            ensure!(found, Usage, "scratch is given for {key:?}, which is no operator or node of this model");
            ensure!(i64::try_from(bytes).is_ok(), Overflow, "the scratch of {key:?} overflows 64 bits");
        }
        Ok(())
    }

    fn names_node(graph: &Graph, node: NodeId, key: &str) -> bool {
        graph.node_name(node) == key || (graph[node].block == BlockId::ROOT && key.parse() == Ok(graph[node].position))
    }

    /// The workspace of a node: what is given for the node itself, or else for its operator.
    pub(super) fn workspace(&self, graph: &Graph, node: NodeId) -> u64 {
        if self.scratch.is_empty() {
            return 0;
        }
        let position = (graph[node].block == BlockId::ROOT).then(|| graph[node].position.to_string());
        let own =
            position.iter().map(String::as_str).chain([graph.node_name(node)]).find_map(|key| self.scratch.get(key));
        let of_operator = |name: String| {
            self.scratch.iter().find(|entry| crate::ir::OpName::plain(entry.0) == name).map(|entry| entry.1)
        };
        own.or_else(|| graph.op(node).spellings().find_map(of_operator)).copied().unwrap_or(0)
    }

    /// Whether the runtime's kernel for a node may write over an input.
    pub(super) fn may_overwrite(&self, graph: &Graph, node: NodeId, elementwise: bool) -> bool {
        let listed = |names: &[String]| names.iter().any(|name| graph.op(node).is_called(name));
        self.in_place && (elementwise || listed(&self.in_place_add)) && !listed(&self.in_place_remove)
    }
}
