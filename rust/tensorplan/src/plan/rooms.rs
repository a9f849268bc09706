//! The memory that a block needs, before any order is chosen: one *room* for each buffer, with its size as an
//! expression, the nodes that keep it alive, and the rooms that it could take over in place.

use indexmap::{IndexMap, IndexSet};
use smallvec::SmallVec;

use super::runtime::{Moved, moved};
use super::storages::Storages;
use super::workspace::workspace;
use super::{Job, Place, mutations};
use crate::error::{Error, Hint, Result, err};
use crate::ir::{BlockId, Fact, NodeId, ValueId, ValueKind, layout};
use crate::ops::Alias;
use crate::order::{self, BufferId, Problem, Rank};
use crate::shapes::Analysis;
use crate::sym::Expr;

/// A storage that this many nodes may read through possible aliases simply stays to the end, so that a long chain of
/// unknown operators costs linear time.
const MOST_INHERITED_READERS: usize = 256;

/// Only a node's first few operands are tried as donors, so that a sum of thousands costs linear time.
const MOST_DONORS: usize = 8;

#[derive(Default)]
pub(super) struct Room {
    /// Aligned. For scratch it is the workspace, which lies above the subgraphs' arena.
    pub bytes: Expr,
    pub values: SmallVec<[ValueId; 2]>,
    /// For scratch, its node and the subgraphs that share it.
    pub node: Option<NodeId>,
    pub subgraphs: Vec<Memory>,
    /// The rank of its node, its readers and so on. Its bytes are filled in for each size.
    pub life: order::Buffer,
    pub copied: bool,
}

/// Where a value is.
#[derive(Clone, Copy)]
pub(super) struct Home {
    pub place: Place,
    pub storage: ValueId,
    pub room: Option<u32>,
    pub copy: bool,
    pub may_alias: bool,
}

pub(super) struct Memory {
    pub block: BlockId,
    pub edges: Vec<(u32, u32)>,
    pub rooms: Vec<Room>,
    /// The first rooms hold a subgraph's carried inputs, and are live throughout.
    pub carried: usize,
    /// By slot.
    pub homes: Vec<Option<Home>>,
    /// The storages outside the arena that cost memory, with their bytes.
    pub apart: Vec<(Place, Expr)>,
    pub weight_only: Vec<u32>,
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
        let storages = Storages::new(job, block);
        let mut edges = super::edges::edges(&storages);
        let moved = if block == BlockId::ROOT { moved(&storages, &mut edges)? } else { Moved::default() };
        let mut memory = Self {
            block,
            edges,
            rooms: Vec::with_capacity(storages.slots()),
            carried: 0,
            homes: vec![None; storages.slots()],
            apart: Vec::new(),
            weight_only: Vec::new(),
            written: storages.written_inputs(),
            undecided: storages.undecided,
        };
        let mutated: Vec<ValueId> = mutations(job.graph(), job.signature).into_iter().map(|pair| pair.0).collect();
        for input in storages.block.input_values().chain(storages.block.constants.iter().copied()) {
            let is_state = || storages.last_write(input).is_some() || mutated.contains(&input);
            let is_held = job.options.inputs_in_arena
                && block == BlockId::ROOT
                && job.graph()[input].weight.is_none()
                && job.analysis.facts[input].is_tensor()
                && !is_state();
            let place = if is_held || job.analysis.carried.contains(&input) { Place::Arena } else { Place::Input };
            memory.settle(&storages, input, (place, input), None)?;
        }
        memory.carried = if block == BlockId::ROOT { 0 } else { memory.rooms.len() };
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
                if moved.weight_only.binary_search(&rank).is_ok() { Expr::ZERO } else { workspace(job, id)? };
            if !effects.runs.is_empty() || workspace != 0 {
                let subgraphs: Vec<_> =
                    effects.runs.iter().map(|&inner| Self::new(job, inner)).collect::<Result<_>>()?;
                memory.undecided = memory.undecided.or(subgraphs.iter().find_map(|inner| inner.undecided));
                let life = order::Buffer { producer: Some(Rank(rank)), ..Default::default() };
                memory.rooms.push(Room { bytes: workspace, node: Some(id), subgraphs, life, ..Room::default() });
            }
        }
        memory.find_readers(&storages);
        if job.options.in_place {
            memory.find_donors(&storages);
        }
        let alignment = job.options.alignment as i64;
        memory.rooms.iter_mut().for_each(|room| room.bytes = room.bytes.ceil_div(alignment) * alignment);
        memory.count_apart(&storages, &moved);
        memory.weight_only = moved.weight_only;
        Ok(memory)
    }

    /// Gives a value its home: its root's, or `wanted` if it is a root itself.
    fn settle(
        &mut self,
        storages: &Storages,
        value: ValueId,
        wanted: (Place, ValueId),
        producer: Option<Rank>,
    ) -> Result<()> {
        let (analysis, graph) = (storages.job.analysis, storages.graph);
        let (fact, root, alias) = (&analysis.facts[value], storages.root(value), storages.alias(value));
        if matches!(fact.kind, ValueKind::Scalar | ValueKind::Opaque) {
            return Ok(());
        }
        let (copy, may_alias) = (matches!(alias, Some(Alias::Sometimes(_))), matches!(alias, Some(Alias::Maybe(_))));
        let mut home = Home { place: wanted.0, storage: wanted.1, room: None, copy, may_alias };
        if root != value {
            let outer = Home { place: Place::Input, storage: root, ..home };
            home = self.homes[storages.slot(root)].map_or(outer, |base| Home { copy, may_alias, ..base });
        }
        if !fact.cases().iter().all(Fact::is_complete) {
            // A loop may carry a tensor of a rank that is not known. Anywhere else a plan would be a guess.
            if self.block == BlockId::ROOT || fact.dtype.is_none() {
                return Err(unknown_shape(analysis, value));
            }
        }
        let effects = graph[value].producer.map(|node| &analysis.effects[node]);
        if home.place == Place::Arena && (root == value || may_grow(analysis, value)) {
            let bytes = bytes_needed(analysis, fact, may_alias);
            bytes.fault().map_or(Ok(()), |error| Err(error.at(graph[value].name())))?;
            match home.room {
                Some(room) if bytes.is_known() => {
                    self.rooms[room as usize].bytes = self.rooms[room as usize].bytes.max(bytes)
                }
                Some(_) => {}
                None if !bytes.is_known() => home.place = Place::Unbounded,
                None => {
                    home.room = Some(self.rooms.len() as u32);
                    let copied = copy || effects.is_some_and(|effects| effects.copies);
                    let life = order::Buffer { producer, ..Default::default() };
                    self.rooms.push(Room { bytes, life, copied, ..Room::default() });
                }
            }
        }
        home.room.inspect(|&room| self.rooms[room as usize].values.push(value));
        self.homes[storages.slot(value)] = Some(home);
        Ok(())
    }

    /// Whether a value of this block has a buffer.
    pub(super) fn holds(&self, job: Job, value: ValueId) -> bool {
        let value = &job.graph()[value];
        value.block == self.block && self.homes[value.slot as usize].is_some_and(|home| home.room.is_some())
    }

    /// The values, here and in subgraphs, that own a storage of unbounded size.
    pub(super) fn unbounded(&self) -> Vec<ValueId> {
        let homes = self.homes.iter().flatten().filter(|home| home.place == Place::Unbounded);
        let inner = self.rooms.iter().flat_map(|room| &room.subgraphs).flat_map(Self::unbounded);
        let owners: IndexSet<ValueId> = homes.map(|home| home.storage).chain(inner).collect();
        owners.into_iter().collect()
    }

    fn room_of(&self, storages: &Storages, value: ValueId) -> Option<usize> {
        Some(self.homes[storages.slot(value)]?.room? as usize)
    }

    fn find_readers(&mut self, storages: &Storages) {
        let mut lives = vec![(SmallVec::<[Rank; 4]>::new(), false); storages.slots()];
        let at = |value: ValueId| storages.slot(storages.root(value));
        storages.block.output_values().for_each(|output| lives[at(output)].1 = true);
        // Backwards, so that a result has all its readers by the time that what it may alias inherits them.
        for (rank, _, node, effects) in storages.nodes().rev() {
            // A result may alias an earlier one of the same node.
            for &result in node.outputs.iter().rev().flatten() {
                let Some(Alias::Maybe(bases)) = storages.alias(result) else { continue };
                let (readers, output) = lives[at(result)].clone();
                for &base in bases {
                    let life = &mut lives[at(base)];
                    life.1 |= output || readers.len() > MOST_INHERITED_READERS;
                    life.0.extend_from_slice(if life.1 { &[] } else { &readers });
                }
            }
            node.inputs
                .iter()
                .filter(|_| !effects.metadata_only)
                .for_each(|&input| lives[at(input)].0.push(Rank(rank)));
        }
        for room in &mut self.rooms {
            if let Some(&owner) = room.values.first() {
                (room.life.readers, room.life.output) = std::mem::take(&mut lives[storages.slot(owner)]);
            }
        }
    }

    fn find_donors(&mut self, storages: &Storages) {
        let (job, facts) = (storages.job, &storages.job.analysis.facts);
        for (_, id, node, effects) in storages.nodes().filter(|(.., effects)| effects.known && effects.runs.is_empty())
        {
            // A kernel that may overwrite one parameter need not expect the same memory in another.
            let is_only_use = |input: ValueId| {
                node.inputs.iter().filter(|&&other| storages.class(other) == storages.class(input)).count() == 1
            };
            for &(result, input) in &effects.overwrites {
                if job.options.may_overwrite(storages.graph, id, true) && is_only_use(input) {
                    self.offer_donor(storages, id, result, input);
                }
            }
            let mut results = node.results();
            let Some(result) = results.next() else { continue };
            // Of several results, `elementwise` speaks of the first, and the others do not depend on the input.
            let single = effects.elementwise || results.all(|other| facts[other].numel() == 0);
            if single && job.options.may_overwrite(storages.graph, id, effects.elementwise) {
                node.inputs.iter().take(MOST_DONORS).for_each(|&input| self.offer_donor(storages, id, result, input));
            }
        }
    }

    /// Lets a result overwrite an input of its node, if the two cover the same bytes in the same way.
    fn offer_donor(&mut self, storages: &Storages, node: NodeId, result: ValueId, input: ValueId) {
        let analysis = storages.job.analysis;
        let facts = &analysis.facts;
        let made = &facts[result];
        let Some((room, donor)) = self.room_of(storages, result).zip(self.room_of(storages, input)) else { return };
        let is_dense = made.is_tensor() && made.is_complete() && layout::extent(made) == made.numel();
        if storages.alias(result) != Some(&Alias::Fresh) || !is_dense || !storages.is_alone(input) {
            return;
        }
        let row_major = !storages.graph.conventions().strided;
        let laid_alike = |read: &Fact| {
            let same_elements = read.shape == made.shape
                && read.dtype.map(|dtype| dtype.bits()) == made.dtype.map(|dtype| dtype.bits());
            same_elements && (row_major || (read.offset == 0 && made.offset == 0 && layout::same_strides(read, made)))
        };
        // Equal bounds are not enough: the input must fill its storage whatever the data is.
        let fills = |value: ValueId| layout::extent(&facts[storages.root(value)]) == made.numel();
        // A functional `copy` clones the whole storage of its first argument.
        let clones_more =
            analysis.effects[node].updates.is_some_and(|first| !laid_alike(&facts[first]) || !fills(first));
        let inputs = storages.graph[node].inputs.iter();
        let mut operands = inputs.filter(|&&other| storages.class(other) == storages.class(input));
        let fits = donor >= self.carried
            && self.rooms[donor].bytes == self.rooms[room].bytes
            && fills(input)
            && !clones_more
            && operands.all(|&other| laid_alike(&facts[other]));
        let donors = &mut self.rooms[room].life.donors;
        if fits && !donors.contains(&BufferId(donor as u32)) {
            donors.push(BufferId(donor as u32));
        }
    }

    /// Of the results that are computed at load, only those that a later call reads are kept.
    fn count_apart(&mut self, storages: &Storages, moved: &Moved) {
        if moved.places.is_empty() {
            return;
        }
        let mut read = vec![false; storages.slots()];
        for (_, _, node, effects) in storages.nodes().filter(|node| moved.weight_only.binary_search(&node.0).is_err()) {
            node.inputs.iter().filter(|_| !effects.metadata_only).for_each(|&input| read[storages.class(input)] = true);
        }
        let (analysis, mut sizes) = (storages.job.analysis, IndexMap::<ValueId, (Place, Expr)>::new());
        for &value in &storages.block.values {
            let root = storages.root(value);
            let counts = |place: Place| place == Place::Output || (place == Place::Load && read[storages.class(root)]);
            let Some(&(place, _)) = moved.places.get(&root).filter(|moved| counts(moved.0)) else { continue };
            if root == value || may_grow(analysis, value) {
                let size = sizes.entry(root).or_insert((place, Expr::ZERO));
                size.1 = size.1.max(bytes_needed(analysis, &analysis.facts[value], false));
            }
        }
        self.apart = sizes.into_values().collect();
    }

    /// The scheduler's view, given each room's bytes and the least that it could be.
    pub(super) fn problem(&self, job: Job, sizes: &[[u64; 2]]) -> Result<Problem> {
        let total = sizes.iter().try_fold(0_i64, |total, size| total.checked_add_unsigned(size[0]));
        total.ok_or_else(|| err!(Overflow, "at these sizes the tensors' bytes overflow 64 bits"))?;
        let buffers = self.rooms.iter().zip(sizes).enumerate().map(|(index, (room, &[bytes, least_bytes]))| {
            let output = room.life.output || index < self.carried;
            order::Buffer { bytes, least_bytes, output, ..room.life.clone() }
        });
        Ok(Problem {
            nodes: job.graph()[self.block].nodes.len(),
            edges: self.edges.iter().map(|&(from, to)| (Rank(from), Rank(to))).collect(),
            buffers: buffers.collect(),
        })
    }
}
