//! The memory that a block needs, before any order is chosen: its buffers, each with its size as an expression and the
//! nodes that keep it alive, and a placement for each value.

use indexmap::{IndexMap, IndexSet};
use smallvec::SmallVec;

use super::runtime::{Moved, moved};
use super::workspace::workspace;
use super::{Job, Place, is_stacked_by, mutations};
use crate::alias::{Storages, hazards};
use crate::error::{Error, Hint, Result, err};
use crate::ir::{BlockId, Fact, NodeId, ValueId, ValueKind, layout};
use crate::ops::Alias;
use crate::order::{self, BufferId, Problem, Rank};
use crate::shapes::Analysis;
use crate::sym::Expr;

/// A storage that this many nodes may read through possible aliases simply stays to the end, so that a long chain of
/// unknown operators costs linear time.
const MOST_INHERITED_READERS: usize = 256;

#[derive(Default)]
pub(super) struct Buffer {
    /// Aligned. For scratch it is the workspace, which lies above the subgraphs' arena.
    pub bytes: Expr,
    pub values: SmallVec<[ValueId; 2]>,
    /// For scratch, its node and the subgraphs that share it.
    pub node: Option<NodeId>,
    pub subgraphs: Vec<Memory>,
    /// The rank of its node, its readers and so on. Its bytes are filled in for each size.
    pub lifetime: order::Buffer,
    pub copied: bool,
}

/// Where a value is.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub place: Place,
    pub storage: ValueId,
    pub buffer: Option<BufferId>,
    pub copy: bool,
    pub may_alias: bool,
}

pub(super) struct Memory {
    pub block: BlockId,
    pub edges: Vec<(Rank, Rank)>,
    pub buffers: Vec<Buffer>,
    /// The first buffers hold a subgraph's carried inputs, and are live throughout.
    pub carried: usize,
    /// By slot.
    pub placements: Vec<Option<Placement>>,
    /// The storages outside the arena that cost memory, with their bytes.
    pub outside: Vec<(Place, Expr)>,
    pub weight_only: Vec<Rank>,
    /// The inputs that the block may write.
    pub written: Vec<ValueId>,
    /// A result, here or in a subgraph, that is a view at some sizes only and is written later.
    pub undecided: Option<ValueId>,
}

/// The bytes from the start of a value's storage to its end, whatever the data is; unknown if there is no bound.
pub(super) fn bytes_needed(analysis: &Analysis, fact: &Fact, may_alias: bool) -> Expr {
    if let Some(cases) = &fact.cases {
        return cases.iter().fold(Expr::ZERO, |most, case| most.max(bytes_needed(analysis, case, may_alias)));
    }
    match (fact.kind, fact.dtype, &fact.items) {
        (ValueKind::Tensor, Some(dtype), _) => {
            let extent = layout::extent(fact);
            let start = if fact.offset.is_known() && extent != 0 { fact.offset.clone() } else { Expr::ZERO };
            let mut elements = analysis.at_most(&(start + extent));
            if may_alias {
                elements = elements.max(analysis.at_most(&fact.numel()));
            }
            layout::bytes_of(&elements, dtype)
        }
        (ValueKind::Sequence, _, Some(members)) => analysis.at_most(&members.bytes),
        _ => Expr::UNKNOWN,
    }
}

/// An overflow is an error, and no reason to leave a tensor to the runtime.
fn is_unbounded(bytes: &Expr) -> bool {
    !bytes.is_known() && bytes.fault().is_none()
}

/// `resize_`, an `out=` call or a subgraph can give a view that reaches past its root.
fn may_grow(analysis: &Analysis, view: ValueId) -> bool {
    let effects = analysis.graph[view].producer.map(|node| &analysis.effects[node]);
    effects.is_some_and(|effects| !effects.writes.is_empty() || !effects.runs.is_empty())
}

fn unknown_shape(analysis: &Analysis, value: ValueId) -> Error {
    let graph = &analysis.graph;
    let (name, fact) = (graph[value].name(), &analysis.facts[value]);
    match analysis.lost.get(&value) {
        Some(&node) if !analysis.effects[node].known => {
            err!(
                Shape => Hint::DescribeOperator,
                "{name} is {fact}, since {} is an unknown operator",
                graph.describe(node)
            )
        }
        Some(&node) => err!(
            Shape => Hint::AssumeFact { value: name.into() },
            "{name} is {fact}: at these sizes its shape cannot be worked out at {}",
            graph.describe(node)
        ),
        None => err!(Shape => Hint::GiveShape { input: name.into(), dims: Vec::new() }, "the input {name} is {fact}"),
    }
}

impl Memory {
    pub(super) fn new(job: Job, block: BlockId) -> Result<Self> {
        let storages = Storages::new(job.analysis, block);
        let mut edges = hazards(&storages).into_iter().map(|(from, to)| (Rank(from), Rank(to))).collect();
        let moved = if block == BlockId::ROOT { moved(job, &storages, &mut edges)? } else { Moved::default() };
        let mut memory = Self {
            block,
            edges,
            buffers: Vec::with_capacity(storages.slots()),
            carried: 0,
            placements: vec![None; storages.slots()],
            outside: Vec::new(),
            weight_only: Vec::new(),
            written: storages.written_inputs(),
            undecided: storages.undecided,
        };
        let holds_inputs = job.options.inputs_in_arena && block == BlockId::ROOT;
        let mutated = if holds_inputs { mutations(job.graph(), job.signature) } else { Vec::new() };
        for input in storages.block.input_values().chain(storages.block.constants.iter().copied()) {
            let fact = &job.analysis.facts[input];
            let is_declared = || mutated.iter().any(|pair| storages.class(pair.0) == storages.class(input));
            let is_state = || storages.last_write(input).is_some() || is_declared();
            let is_held = holds_inputs
                && job.graph()[input].weight.is_none()
                && fact.is_tensor()
                && !is_unbounded(&bytes_needed(job.analysis, fact, false))
                && !is_state();
            let place = if is_held || job.analysis.carried.contains(&input) { Place::Arena } else { Place::Input };
            memory.settle(&storages, input, (place, input), None)?;
        }
        memory.carried = if block == BlockId::ROOT { 0 } else { memory.buffers.len() };
        for (rank, id, node, effects) in storages.nodes() {
            for result in node.results() {
                let place =
                    if storages.alias(result) == Some(&Alias::Constant) { Place::Constant } else { Place::Arena };
                memory.settle(
                    &storages,
                    result,
                    moved.places.get(&result).copied().unwrap_or((place, result)),
                    Some(Rank(rank)),
                )?;
            }
            let workspace =
                if moved.weight_only.binary_search(&Rank(rank)).is_ok() { Expr::ZERO } else { workspace(job, id)? };
            if !effects.runs.is_empty() || workspace != 0 {
                let subgraphs: Vec<_> =
                    effects.runs.iter().map(|&inner| Self::new(job, inner)).collect::<Result<_>>()?;
                memory.undecided = memory.undecided.or(subgraphs.iter().find_map(|inner| inner.undecided));
                let lifetime = order::Buffer { producer: Some(Rank(rank)), ..Default::default() };
                memory.buffers.push(Buffer {
                    bytes: workspace,
                    node: Some(id),
                    subgraphs,
                    lifetime,
                    ..Buffer::default()
                });
            }
        }
        memory.find_readers(&storages);
        if job.options.in_place {
            memory.find_donors(job, &storages);
        }
        let alignment = job.options.alignment as i64;
        memory.buffers.iter_mut().for_each(|buffer| buffer.bytes = buffer.bytes.ceil_div(alignment) * alignment);
        memory.count_outside(&storages, &moved);
        memory.weight_only = moved.weight_only;
        Ok(memory)
    }

    /// Places a value where its root is, or at `wanted` if it is a root itself.
    fn settle(
        &mut self,
        storages: &Storages,
        value: ValueId,
        wanted: (Place, ValueId),
        producer: Option<Rank>,
    ) -> Result<()> {
        let Storages { analysis, graph, .. } = *storages;
        let fact = &analysis.facts[value];
        let root = storages.root(value);
        let alias = storages.alias(value);
        if matches!(fact.kind, ValueKind::Scalar | ValueKind::Opaque) {
            return Ok(());
        }
        let copy = matches!(alias, Some(Alias::Sometimes(_)));
        let may_alias = matches!(alias, Some(Alias::Maybe(_)));
        let mut placed = Placement { place: wanted.0, storage: wanted.1, buffer: None, copy, may_alias };
        if root != value {
            let outer = Placement { place: Place::Input, storage: root, ..placed };
            placed = self.placements[storages.slot(root)].map_or(outer, |base| Placement { copy, may_alias, ..base });
        }
        if !fact.cases().iter().all(Fact::is_complete) {
            // A loop may carry a tensor of a rank that is not known. Anywhere else a plan would be a guess.
            if self.block == BlockId::ROOT || fact.dtype.is_none() {
                return Err(unknown_shape(analysis, value));
            }
        }
        let effects = graph[value].producer.map(|node| &analysis.effects[node]);
        if placed.place == Place::Arena && (root == value || may_grow(analysis, value)) {
            let bytes = bytes_needed(analysis, fact, may_alias);
            bytes.fault().map_or(Ok(()), |error| Err(error.at(graph[value].name())))?;
            match placed.buffer {
                Some(buffer) if bytes.is_known() => {
                    self.buffers[buffer.index()].bytes = self.buffers[buffer.index()].bytes.max(bytes)
                }
                Some(_) => {}
                None if !bytes.is_known() => placed.place = Place::Unbounded,
                None => {
                    placed.buffer = Some(BufferId(self.buffers.len() as u32));
                    let copied = copy || effects.is_some_and(|effects| effects.copies);
                    let lifetime = order::Buffer { producer, ..Default::default() };
                    self.buffers.push(Buffer { bytes, lifetime, copied, ..Buffer::default() });
                }
            }
        }
        placed.buffer.inspect(|&buffer| self.buffers[buffer.index()].values.push(value));
        self.placements[storages.slot(value)] = Some(placed);
        Ok(())
    }

    /// Whether a value of this block has a buffer.
    pub(super) fn holds(&self, job: Job, value: ValueId) -> bool {
        let value = &job.graph()[value];
        value.block == self.block && self.placements[value.slot as usize].is_some_and(|placed| placed.buffer.is_some())
    }

    /// Whether a subgraph, at any depth, writes straight into its node's result.
    pub(super) fn writes_rows(&self, job: Job) -> bool {
        self.placements.iter().flatten().any(|placed| is_stacked_by(job.graph(), placed.storage, self.block))
            || self.buffers.iter().flat_map(|buffer| &buffer.subgraphs).any(|inner| inner.writes_rows(job))
    }

    /// The values, here and in subgraphs, that own a storage of unbounded size.
    pub(super) fn unbounded(&self) -> Vec<ValueId> {
        let placements = self.placements.iter().flatten().filter(|placed| placed.place == Place::Unbounded);
        let inner = self.buffers.iter().flat_map(|buffer| &buffer.subgraphs).flat_map(Self::unbounded);
        let owners: IndexSet<ValueId> = placements.map(|placed| placed.storage).chain(inner).collect();
        owners.into_iter().collect()
    }

    pub(super) fn buffer_of(&self, storages: &Storages, value: ValueId) -> Option<BufferId> {
        self.placements[storages.slot(value)]?.buffer
    }

    fn find_readers(&mut self, storages: &Storages) {
        let mut lifetimes = vec![(SmallVec::<[Rank; 4]>::new(), false); storages.slots()];
        let at = |value: ValueId| storages.slot(storages.root(value));
        storages.block.output_values().for_each(|output| lifetimes[at(output)].1 = true);
        // Backwards, so that a result has all its readers by the time that what it may alias inherits them.
        for (rank, _, node, effects) in storages.nodes().rev() {
            // A result may alias an earlier one of the same node.
            for &result in node.outputs.iter().rev().flatten() {
                let Some(Alias::Maybe(bases)) = storages.alias(result) else { continue };
                let (readers, output) = lifetimes[at(result)].clone();
                for &base in bases {
                    let lifetime = &mut lifetimes[at(base)];
                    lifetime.1 |= output || readers.len() > MOST_INHERITED_READERS;
                    lifetime.0.extend_from_slice(if lifetime.1 { &[] } else { &readers });
                }
            }
            node.inputs
                .iter()
                .filter(|_| !effects.metadata_only)
                .for_each(|&input| lifetimes[at(input)].0.push(Rank(rank)));
        }
        for buffer in &mut self.buffers {
            if let Some(&owner) = buffer.values.first() {
                (buffer.lifetime.readers, buffer.lifetime.output) =
                    std::mem::take(&mut lifetimes[storages.slot(owner)]);
            }
        }
    }

    /// Of the results that are computed at load, only those that a later call reads are kept.
    fn count_outside(&mut self, storages: &Storages, moved: &Moved) {
        if moved.places.is_empty() {
            return;
        }
        let mut read = vec![false; storages.slots()];
        for (_, _, node, effects) in
            storages.nodes().filter(|node| moved.weight_only.binary_search(&Rank(node.0)).is_err())
        {
            node.inputs.iter().filter(|_| !effects.metadata_only).for_each(|&input| read[storages.class(input)] = true);
        }
        let analysis = storages.analysis;
        let mut sizes = IndexMap::<ValueId, (Place, Expr)>::new();
        for &value in &storages.block.values {
            let root = storages.root(value);
            let counts = |place: Place| place == Place::Output || (place == Place::Load && read[storages.class(root)]);
            let Some(&(place, _)) = moved.places.get(&root).filter(|moved| counts(moved.0)) else { continue };
            if root == value || may_grow(analysis, value) {
                let size = sizes.entry(root).or_insert((place, Expr::ZERO));
                size.1 = size.1.max(bytes_needed(analysis, &analysis.facts[value], false));
            }
        }
        self.outside = sizes.into_values().collect();
    }

    /// The scheduler's view with every size 0, which is enough for lifetimes.
    pub(super) fn unsized_problem(&self, job: Job) -> Result<Problem> {
        self.problem(job, &vec![[0; 2]; self.buffers.len()])
    }

    /// The scheduler's view, given each buffer's bytes and the least that it could be.
    pub(super) fn problem(&self, job: Job, sizes: &[[u64; 2]]) -> Result<Problem> {
        let total = sizes.iter().try_fold(0_i64, |total, size| total.checked_add_unsigned(size[0]));
        total.ok_or_else(|| err!(Overflow, "at these sizes the tensors' bytes overflow 64 bits"))?;
        let buffers = self.buffers.iter().zip(sizes).enumerate().map(|(index, (buffer, &[bytes, least_bytes]))| {
            let output = buffer.lifetime.output || index < self.carried;
            order::Buffer { bytes, least_bytes, output, ..buffer.lifetime.clone() }
        });
        Ok(Problem {
            nodes: job.graph()[self.block].nodes.len(),
            edges: self.edges.clone(),
            buffers: buffers.collect(),
        })
    }
}
