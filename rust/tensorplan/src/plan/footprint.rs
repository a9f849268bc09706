//! All the memory that a call keeps resident, each storage counted once under all its names.

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::memory::{Memory, bytes_needed};
use super::write::AtSizes;
use super::{Job, Place, mutations};
use crate::error::listing;
use crate::ir::{Arg, InputRole, Tensor, ValueId, WeightKind};
use crate::ops::Alias;
use crate::sym::Expr;

/// One storage that the graph writes and that outlives a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct State {
    /// Its names: qualified for weights, and the graph's for the caller's inputs.
    pub names: Vec<String>,
    /// Its size.
    pub bytes: u64,
}

/// Resident bytes by what they are for. Kernel workspace, code and allocator overhead are the runtime's, and not here.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Footprint {
    /// Weights and constants that are only read; tied ones once.
    pub weights: u64,
    /// Results that are computed from weights at load.
    pub precomputed: u64,
    /// Whatever the graph writes among its inputs and weights.
    pub state: u64,
    /// The caller's inputs that are only read.
    pub inputs: u64,
    /// Outputs in the caller's memory. The other outputs are in the arena.
    pub outputs: u64,
    /// The arena.
    pub arena: u64,
    /// The sum of all the above.
    pub total: u64,
    /// Not in the total: weights without data that nothing reads and that look like another which is read. A meta export
    /// does not record ties, and these are taken for second names, unless
    /// [`count_presumed_tied`](super::PlanOptions::count_presumed_tied) is set.
    pub presumed_tied: u64,
    /// The storages that make up `state`.
    pub states: Vec<State>,
}

/// The footprint outside the arena, as expressions.
#[derive(Default)]
pub(super) struct Resident {
    weights: Vec<Expr>,
    precomputed: Vec<Expr>,
    states: Vec<(Vec<String>, Expr)>,
    inputs: Vec<Expr>,
    outputs: Vec<Expr>,
    presumed_tied: Vec<Expr>,
    presumed_names: Vec<String>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Blob(usize),
    /// The address of a wrapper's part that has no data.
    Part(usize),
    Own(ValueId),
}

/// One storage, with the inputs that lie in it and their names.
struct Held<'a> {
    bytes: Expr,
    names: Vec<(ValueId, &'a str)>,
}

/// A tensor without data counts as what it would span.
fn stored_bytes(tensor: &Tensor) -> Expr {
    let bytes = if tensor.has_data() { tensor.storage().len() } else { tensor.byte_range().end };
    Expr::int(bytes as i64)
}

impl Resident {
    pub(super) fn new(job: Job, memory: &Memory) -> Self {
        let graph = job.graph();
        let analysis = job.analysis;
        let mut this = Self::default();
        let declared = mutations(graph, job.signature).into_iter().map(|pair| pair.0);
        let written: FxHashSet<ValueId> = memory.written.iter().copied().chain(declared).collect();
        let mut read = vec![false; graph.values.len()];
        let used = graph.root().nodes.iter().flat_map(|&node| graph[node].inputs.iter().copied());
        used.chain(graph.root().output_values()).for_each(|value| read[value.index()] = true);

        let mut storages = IndexMap::<Key, Held, FxBuildHasher>::default();
        let named =
            graph.root().inputs.iter().zip(job.signature.inputs()).filter_map(|(input, spec)| match &spec.role {
                InputRole::Weight(_, name) => Some((input.as_value()?, &**name)),
                _ => input.as_value().map(|value| (value, graph[value].name())),
            });
        let inner =
            graph.blocks.iter().flat_map(|(_, block)| &block.constants).map(|&value| (value, graph[value].name()));
        for (value, name) in named.chain(inner) {
            let mut hold = |key: Key, bytes: Expr| {
                storages.entry(key).or_insert(Held { bytes, names: Vec::new() }).names.push((value, name));
            };
            let Some(weight) = graph[value].weight() else {
                hold(Key::Own(value), bytes_needed(analysis, &analysis.facts[value], false));
                continue;
            };
            if weight.parts().is_empty() || !weight.byte_range().is_empty() {
                hold(weight.storage_key().map_or(Key::Own(value), Key::Blob), stored_bytes(weight));
            }
            for part in weight.parts().iter().filter(|part| !part.byte_range().is_empty()) {
                hold(part.storage_key().map_or(Key::Part(Arc::as_ptr(part).addr()), Key::Blob), stored_bytes(part));
            }
        }

        // PyTorch ties a parameter to a parameter, and transformers' static cache a buffer to a tensor constant.
        let kinds: FxHashMap<ValueId, WeightKind> =
            (graph.root().inputs.iter().zip(job.signature.inputs()))
                .filter_map(|(input, spec)| {
                    if let InputRole::Weight(kind, _) = spec.role { Some((input.as_value()?, kind)) } else { None }
                })
                .collect();
        let blank = |value: ValueId| {
            let weight = graph[value].weight().filter(|weight| !weight.has_data() && weight.parts().is_empty())?;
            let is_parameter = match (kinds.get(&value)?, read[value.index()]) {
                (WeightKind::Parameter, _) => true,
                (WeightKind::Constant, true) | (WeightKind::Buffer | WeightKind::NonPersistentBuffer, false) => false,
                _ => return None,
            };
            Some((is_parameter, weight.dtype(), weight.shape()))
        };
        let mut twins = FxHashMap::<_, u32>::default();
        graph
            .root()
            .input_values()
            .filter(|value| read[value.index()])
            .filter_map(blank)
            .for_each(|look| *twins.entry(look).or_default() += 1);
        for Held { bytes, names } in storages.into_values() {
            let value = names[0].0;
            let twin = blank(value)
                .filter(|_| !read[value.index()] && !job.options.count_presumed_tied)
                .and_then(|look| twins.get_mut(&look))
                .filter(|left| **left > 0);
            if names.iter().any(|name| written.contains(&name.0)) {
                this.states.push((names.iter().map(|name| name.1.into()).collect(), bytes));
            } else if let Some(left) = twin {
                *left -= 1;
                this.presumed_tied.push(bytes);
                this.presumed_names.push(names[0].1.into());
            } else if graph[value].weight.is_some() {
                this.weights.push(bytes);
            } else if !memory.holds(job, value) {
                this.inputs.push(bytes);
            }
        }
        for (_, node) in graph.nodes.iter().filter(|(id, _)| analysis.effects[*id].aliases.contains(&Alias::Constant)) {
            let tensors = node
                .arguments
                .iter()
                .filter_map(|argument| if let Arg::Tensor(tensor) = &argument.arg { Some(tensor) } else { None });
            this.weights.extend(tensors.map(|tensor| Expr::int(tensor.storage().len() as i64)));
        }
        for (place, bytes) in &memory.outside {
            if *place == Place::Output { &mut this.outputs } else { &mut this.precomputed }.push(bytes.clone());
        }
        this
    }

    /// Names the weights that the total leaves out on a presumption.
    pub(super) fn warning(&self) -> Option<String> {
        let names = listing(&self.presumed_names);
        (!self.presumed_names.is_empty()).then(|| {
            format!(
                "the total leaves out weights that have no data, are never read and look like others that are, so they are \
                 presumed tied: {names}"
            )
        })
    }

    /// A storage of unknown size counts as nothing.
    pub(super) fn footprint(&self, arena: u64, at: AtSizes) -> Footprint {
        let mut bytes = |size: &Expr| at(size).as_int().and_then(|size| u64::try_from(size).ok()).unwrap_or(0);
        let states: Vec<_> =
            self.states.iter().map(|(names, size)| State { names: names.clone(), bytes: bytes(size) }).collect();
        let state = states.iter().map(|state| state.bytes).fold(0, u64::saturating_add);
        let parts = [&self.weights, &self.precomputed, &self.inputs, &self.outputs, &self.presumed_tied];
        let [weights, precomputed, inputs, outputs, presumed_tied] =
            parts.map(|part| part.iter().map(&mut bytes).fold(0, u64::saturating_add));
        let total = [weights, precomputed, state, inputs, outputs].into_iter().fold(arena, u64::saturating_add);
        Footprint { weights, precomputed, state, inputs, outputs, arena, total, presumed_tied, states }
    }
}
