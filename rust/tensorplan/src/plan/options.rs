//! What the user asks of a plan, and says of the runtime that will follow it. A plan records these.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::{Result, bail, ensure};
use crate::ir::{Dialect, Graph, NodeId, OpName};
use crate::order::Policy;
use crate::watch::{Watch, check_effort};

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
    /// Workspace as a formula of the node's shapes, under the same keys: `4 * inputs[0].shape[2]**2`. It can name
    /// `inputs`, `outputs` and the node's named arguments, as the description of a [custom](crate::custom) operator does.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub scratch_formulas: BTreeMap<String, String>,
    /// The caller's inputs get buffers, which the caller fills before each run and which are reused after their last
    /// reader. An input that the graph writes is state, and stays outside, as does one of strings.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inputs_in_arena: bool,
    /// A declared mutation is written straight into its state, where no later node reads the old value.
    pub write_back: bool,
    /// Names or patterns of outputs that lie in the caller's memory.
    pub caller_outputs: Vec<String>,
    /// What happens to nodes that depend on weights alone.
    pub weight_nodes: WeightNodes,
    /// Weights that are only presumed to be tied count among the weights of the footprint.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub count_presumed_tied: bool,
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
            scratch_formulas: BTreeMap::new(),
            inputs_in_arena: false,
            write_back: false,
            caller_outputs: Vec::new(),
            weight_nodes: WeightNodes::Run,
            count_presumed_tied: false,
        }
    }
}

impl PlanOptions {
    /// Checks the options of a new plan.
    pub(crate) fn check(&self, graph: &Graph) -> Result<()> {
        self.check_saved(graph)?;
        self.in_place_add.iter().chain(&self.in_place_remove).try_for_each(|name| check_operator(graph, name))
    }

    /// Checks the options of a saved plan, which may list names that are no operator.
    pub(crate) fn check_saved(&self, graph: &Graph) -> Result<()> {
        let alignment = self.alignment;
        ensure!(
            alignment.is_power_of_two() && alignment <= 1 << 30,
            Usage,
            "alignment must be a power of two up to 2^30, not {alignment}"
        );
        check_effort(self.effort)?;
        let changes_set = !self.in_place_add.is_empty() || !self.in_place_remove.is_empty();
        ensure!(
            self.in_place || !changes_set,
            Usage,
            "operators are added to or removed from the in-place set, but in-place reuse is off"
        );
        self.check_scratch(graph)
    }

    /// Whether the runtime's kernel for a node may write over an input.
    pub(crate) fn may_overwrite(&self, graph: &Graph, node: NodeId, elementwise: bool) -> bool {
        let listed = |names: &[String]| names.iter().any(|name| graph.op(node).is_called(name));
        self.in_place && (elementwise || listed(&self.in_place_add)) && !listed(&self.in_place_remove)
    }
}

/// A list of kernels may serve many models, so an operator of any table is as good as one of this graph.
fn check_operator(graph: &Graph, name: &str) -> Result<()> {
    if graph.ops.iter().any(|(_, op)| op.is_called(name)) {
        return Ok(());
    }
    let mut known: Vec<String> = graph.ops.iter().flat_map(|(_, op)| op.spellings()).collect();
    for (listed, _) in Dialect::ALL.iter().flat_map(|dialect| (dialect.conventions().catalogue)()) {
        known.extend(Dialect::of_operator(&listed, None).1.spellings());
    }
    let plain = OpName::plain(name);
    if known.contains(&plain) {
        return Ok(());
    }
    let lower = plain.to_lowercase();
    let distance = |other: &&String| {
        let other = other.to_lowercase();
        let tails = other.match_indices('.').map(|(dot, _)| &other[dot + 1..]);
        tails.chain([&*other]).map(|tail| strsim::osa_distance(&lower, tail)).min()
    };
    let nearest = known.iter().min_by_key(distance).map_or("", String::as_str);
    bail!(
        Usage,
        "{name:?} cannot be added to or removed from the in-place set: it is no operator (the nearest is {nearest})"
    )
}
