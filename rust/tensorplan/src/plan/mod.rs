//! From facts and effects to a plan: buffers, then an order and offsets for one size or
//! for a range of sizes. The verifier replays a plan and shares none of this.

mod build;
mod document;
mod donors;
mod dynamic;
mod fit;
mod footprint;
mod growth;
mod memory;
mod options;
mod peak;
mod ranged;
mod runtime;
mod sizes;
mod unbounded;
mod verify;
mod workspace;
mod write;

pub(crate) use build::{from_offsets, plan};
pub use document::{BlockPlan, BoundSizes, Buffer, Place, Placement, Plan, SubgraphPlan};
pub use dynamic::DynamicPlan;
pub(crate) use dynamic::Saved as SavedDynamicPlan;
pub(crate) use fit::fit;
pub use fit::{Counted, Fit};
pub use footprint::{Footprint, State};
pub use growth::Growth;
pub use options::{PlanOptions, WeightNodes};
pub use peak::Peak;
pub(crate) use verify::{planned_copies, verify};

use crate::ir::{BlockId, Graph, InputRole, OutputRole, Signature, ValueId};
use crate::shapes::Analysis;

/// What a plan is made from.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub analysis: &'a Analysis,
    pub signature: &'a Signature,
    pub options: &'a PlanOptions,
}

impl<'a> Job<'a> {
    fn graph(&self) -> &'a Graph {
        &self.analysis.graph
    }
}

/// Each mutation that the signature declares: the input that changes, and the output that is its new value.
fn mutations(graph: &Graph, signature: &Signature) -> Vec<(ValueId, ValueId)> {
    let root = graph.root();
    let weights = std::cell::LazyCell::new(|| {
        let pairs = signature.inputs().iter().zip(&root.inputs).filter_map(|(spec, input)| match &spec.role {
            InputRole::Weight(_, name) => Some((&**name, input.as_value()?)),
            _ => None,
        });
        pairs.collect::<rustc_hash::FxHashMap<_, _>>()
    });
    let pairs = signature.outputs().iter().zip(&root.outputs).filter_map(|(spec, output)| {
        let state = match &spec.role {
            OutputRole::BufferMutation(name) | OutputRole::ParameterMutation(name) => *weights.get(&**name)?,
            OutputRole::UserInputMutation(name) => root.find(name).filter(|&input| graph[input].producer.is_none())?,
            _ => return None,
        };
        Some((state, output.as_value()?))
    });
    pairs.collect()
}

/// Whether a value is a result of the node that runs `block`. A view of it there is the current trip's row of it.
fn is_stacked_by(graph: &Graph, value: ValueId, block: BlockId) -> bool {
    graph[value].producer.is_some_and(|node| graph[node].subgraphs.contains(&block))
}
