//! A plan as data, and its JSON form. Later releases only add keys, so every saved plan keeps opening.

use std::fmt;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Footprint, PlanOptions};
use crate::error::{Result, ensure, err};
use crate::ir::{DType, NameMap};
use crate::pack::Item;

/// A plan has version 2 only if a reader of version 1 would follow it wrongly: it has inputs in the arena, a tensor
/// without a rank, or a subgraph that writes straight into its node's result.
pub(super) const FORMAT_VERSION: u32 = 2;

/// A subgraph's plan lies three levels of JSON below its parent's, and no limit lets subgraphs nest more than 100 deep.
/// That is past what `serde_json` reads by default.
const MOST_DEPTH: usize = 3 * 100 + 16;

pub(super) type ByName<T> = IndexMap<Arc<str>, T, FxBuildHasher>;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Sizes in which -1 stands for one that depends on data. JSON has null there.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Sizes(pub SmallVec<[i64; 4]>);

impl Serialize for Sizes {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|&size| (size != -1).then_some(size)))
    }
}

impl<'de> Deserialize<'de> for Sizes {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Vec::<Option<i64>>::deserialize(deserializer)?.into_iter().map(|size| size.unwrap_or(-1)).collect()))
    }
}

/// Whose memory a tensor lies in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Place {
    /// A buffer of the arena.
    #[default]
    Arena,
    /// An input or weight of the graph; in a subgraph, something of the graph around it.
    Input,
    /// A constant of the file.
    Constant,
    /// The caller's memory for an output.
    Output,
    /// The input that it is the new value of.
    State,
    /// Memory that is filled once, at load.
    Load,
    /// None: it is fused into its consumers.
    Fused,
    /// Memory that the runtime must find, since the size has no bound.
    Unbounded,
}

impl Place {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        ["arena", "input", "constant", "output", "state", "load", "fused", "unbounded"][self as usize]
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Where one tensor lies, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub(super) dtype: DType,
    #[serde(deserialize_with = "Option::deserialize")]
    pub(super) shape: Option<Sizes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) max_shape: Option<Box<Sizes>>,
    #[serde(default)]
    pub(super) strides: Option<Sizes>,
    #[serde(default)]
    pub(super) place: Option<Place>,
    #[serde(default)]
    pub(super) storage: Option<Arc<str>>,
    #[serde(default)]
    pub(super) byte_offset: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) copy: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) may_alias: bool,
    #[serde(skip)]
    pub(super) buffer: Option<u32>,
}

impl Placement {
    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Whether its rank is the same whatever the data is. If not, it has no shape and no strides here.
    pub fn has_rank(&self) -> bool {
        self.shape.is_some()
    }

    /// The size of each dim; -1 where it depends on data. It is empty unless [`Self::has_rank`].
    pub fn shape(&self) -> &[i64] {
        self.shape.as_ref().map_or(&[], |shape| &shape.0)
    }

    /// The most that each dim can be; -1 where there is no bound.
    pub fn max_shape(&self) -> &[i64] {
        self.max_shape.as_ref().map_or(self.shape(), |most| &most.0)
    }

    /// The strides in elements, -1 where one depends on data. Without them, the kernel chooses any dense layout.
    pub fn strides(&self) -> Option<&[i64]> {
        self.strides.as_ref().map(|strides| &strides.0[..])
    }

    /// Whose memory it lies in.
    pub fn place(&self) -> Place {
        self.place.unwrap_or(if self.buffer.is_some() { Place::Arena } else { Place::Input })
    }

    /// The index of its buffer, if it lies in the arena.
    pub fn buffer(&self) -> Option<usize> {
        self.buffer.map(|index| index as usize)
    }

    /// The name of the value whose memory it is: its own, or that of the first in a chain of views.
    pub fn storage(&self) -> Option<&str> {
        self.storage.as_deref()
    }

    /// Where its first element lies in its buffer or other storage, unless that depends on data.
    pub fn byte_offset(&self) -> Option<u64> {
        self.byte_offset
    }

    /// Whether the runtime must copy it into its own buffer even at sizes where the operator would give a view.
    pub fn is_copy(&self) -> bool {
        self.copy
    }

    /// Whether its operator may return one of its inputs' memory, and leave the buffer unused.
    pub fn may_alias(&self) -> bool {
        self.may_alias
    }
}

/// One storage in the arena.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Buffer {
    /// Where it starts.
    pub offset: u64,
    /// Its size, rounded up to the alignment.
    pub bytes: u64,
    /// The tensors that live in it, its owner first. Scratch has none.
    pub values: Vec<Arc<str>>,
    /// For scratch, the position of its node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<u32>,
    /// The index of the buffer that it overwrites in place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reuses: Option<u32>,
    /// The first step at which it is live.
    #[serde(default)]
    pub first: u32,
    /// The last step at which it is live.
    #[serde(default)]
    pub last: u32,
    /// Whether it holds an output of the graph.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: bool,
    /// Whether its node does little but copy elements into it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub copied: bool,
}

/// The plan of a subgraph. Its offsets count from the start of its node's scratch buffer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SubgraphPlan {
    /// The position of its node.
    pub node: u32,
    /// Which of that node's subgraphs it is.
    pub index: u32,
    /// Its order and buffers.
    pub plan: BlockPlan,
}

/// The order and memory of one block: the top level, or a subgraph.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BlockPlan {
    pub(super) order: Vec<u32>,
    pub(super) arena_bytes: u64,
    pub(super) peak_bytes: u64,
    #[serde(default)]
    pub(super) lower_bound_bytes: u64,
    pub(super) buffers: Vec<Buffer>,
    pub(super) values: NameMap<Placement>,
    #[serde(default)]
    pub(super) unbounded: Vec<Arc<str>>,
    #[serde(default)]
    pub(super) weight_only_nodes: Vec<u32>,
    #[serde(default)]
    pub(super) subgraphs: Vec<SubgraphPlan>,
}

impl BlockPlan {
    /// Each node once, by its position in the file.
    pub fn order(&self) -> &[u32] {
        &self.order
    }

    /// The bytes to allocate.
    pub fn arena_bytes(&self) -> u64 {
        self.arena_bytes
    }

    /// The most that is live at one step of this order.
    pub fn peak_bytes(&self) -> u64 {
        self.peak_bytes
    }

    /// What no order of these buffers can be below.
    pub fn lower_bound_bytes(&self) -> u64 {
        self.lower_bound_bytes
    }

    /// The storages in the arena.
    pub fn buffers(&self) -> &[Buffer] {
        &self.buffers
    }

    /// Where the tensor of that name lies.
    pub fn placement(&self, name: &str) -> Option<&Placement> {
        self.values.get(name)
    }

    /// Every tensor, inputs and weights included.
    pub fn placements(&self) -> impl ExactSizeIterator<Item = (&str, &Placement)> {
        self.values.iter().map(|(name, placement)| (&**name, placement))
    }

    /// The offset in the arena of a tensor's first element.
    pub fn offset_of(&self, name: &str) -> Option<u64> {
        let placement = self.placement(name)?;
        self.buffers.get(placement.buffer()?)?.offset.checked_add(placement.byte_offset?)
    }

    /// The values whose size depends on data and has no bound. The runtime must find memory for them.
    pub fn unbounded(&self) -> impl ExactSizeIterator<Item = &str> {
        self.unbounded.iter().map(|name| &**name)
    }

    /// The positions of the nodes that are run at load or fused, if the options ask for either.
    pub fn weight_only_nodes(&self) -> &[u32] {
        &self.weight_only_nodes
    }

    /// The plans of the subgraphs that may run.
    pub fn subgraphs(&self) -> &[SubgraphPlan] {
        &self.subgraphs
    }

    /// Half-open lifetimes, in which a buffer that is overwritten in place ends as its successor starts.
    pub fn items(&self) -> Vec<Item> {
        let item = |buffer: &Buffer| Item::new(buffer.first.into(), i64::from(buffer.last) + 1, buffer.bytes);
        let mut items: Vec<_> = self.buffers.iter().map(item).collect();
        for buffer in &self.buffers {
            if let Some(donor) = buffer.reuses.and_then(|donor| items.get_mut(donor as usize)) {
                donor.upper = donor.lower.max(buffer.first.into());
            }
        }
        items
    }

    /// The bytes that are live at each step.
    pub fn live_bytes(&self) -> Vec<u64> {
        let mut changes = vec![0_u64; self.order.len() + 1];
        for item in self.items().into_iter().filter(|item| item.lower < item.upper) {
            let [from, to] = [item.lower, item.upper].map(|step| (step as usize).min(self.order.len()));
            changes[from] = changes[from].wrapping_add(item.size);
            changes[to] = changes[to].wrapping_sub(item.size);
        }
        changes.pop();
        for step in 1..changes.len() {
            changes[step] = changes[step].wrapping_add(changes[step - 1]);
        }
        changes
    }

    /// The buffers in the CSV form that [`read_csv`](crate::pack::read_csv) takes.
    pub fn to_csv(&self) -> String {
        crate::pack::write_csv(0..self.buffers.len(), &self.items())
    }

    pub(super) fn has_all_ranks(&self) -> bool {
        self.placements().all(|placed| placed.1.has_rank())
            && self.subgraphs.iter().all(|inner| inner.plan.has_all_ranks())
    }

    fn link(&mut self) {
        for (index, buffer) in (0..).zip(&self.buffers) {
            for name in &buffer.values {
                self.values.get_mut(name).into_iter().for_each(|placement| placement.buffer = Some(index));
            }
        }
        self.subgraphs.iter_mut().for_each(|subgraph| subgraph.plan.link());
    }
}

/// The sizes that a plan was made for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BoundSizes {
    pub(crate) shapes: ByName<Vec<i64>>,
    pub(crate) ints: ByName<i64>,
    pub(crate) dims: ByName<i64>,
    pub(crate) bounds: ByName<i64>,
    pub(crate) from_example: Vec<String>,
}

impl BoundSizes {
    /// The shape of each tensor that the caller passes.
    pub fn shapes(&self) -> impl Iterator<Item = (&str, &[i64])> {
        self.shapes.iter().map(|(name, shape)| (&**name, &shape[..]))
    }

    /// The value of each integer input.
    pub fn ints(&self) -> impl Iterator<Item = (&str, i64)> {
        self.ints.iter().map(|(name, value)| (&**name, *value))
    }

    /// The user's bounds on data-dependent sizes.
    pub fn bounds(&self) -> impl Iterator<Item = (&str, i64)> {
        self.bounds.iter().map(|(name, most)| (&**name, *most))
    }

    /// The value of each symbol of the model and each variable of the user's.
    pub fn dims(&self) -> impl Iterator<Item = (&str, i64)> {
        self.dims.iter().map(|(name, value)| (&**name, *value))
    }

    /// The dims that were neither given nor implied, and so are the example's.
    pub fn from_example(&self) -> &[String] {
        &self.from_example
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Document {
    #[serde(default = "first_version")]
    pub(super) format_version: u32,
    #[serde(flatten)]
    pub(super) root: BlockPlan,
    #[serde(default)]
    pub(super) options: PlanOptions,
    #[serde(default)]
    pub(super) sizes: BoundSizes,
    #[serde(default)]
    pub(super) footprint: Footprint,
    #[serde(default)]
    pub(super) warnings: Vec<String>,
    #[serde(default)]
    pub(super) needs_bounds: Vec<String>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub(super) made_by: ByName<String>,
}

fn first_version() -> u32 {
    1
}

/// Reads saved JSON, after refusing a version later than `newest`, whose other keys may mean something else.
pub(super) fn read_versioned<T: serde::de::DeserializeOwned>(text: &str, what: &str, newest: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        #[serde(default = "first_version")]
        format_version: u32,
    }
    let text = text.trim_start_matches('\u{feff}');
    let invalid = |error| err!(Format, "this is not a {what}: {error}");
    let version = serde_json::from_str::<Versioned>(text).map_err(invalid)?.format_version;
    ensure!(
        (1..=newest).contains(&version),
        Unsupported,
        "the {what} has format version {version}, and this release reads 1 to {newest}"
    );
    ensure!(depth(text) <= MOST_DEPTH, Format, "this is not a {what}: it is nested more deeply than any model can be");
    let mut reader = serde_json::Deserializer::from_str(text);
    reader.disable_recursion_limit();
    T::deserialize(&mut reader).map_err(invalid)
}

/// How deeply the brackets of valid JSON nest.
fn depth(text: &str) -> usize {
    let mut bytes = text.bytes();
    let mut in_string = false;
    let mut open = 0_usize;
    let mut most = 0;
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => open += 1,
            b']' | b'}' if !in_string => open = open.saturating_sub(1),
            _ => {}
        }
        most = most.max(open);
    }
    most
}

type Deferred = LazyLock<Document, Box<dyn FnOnce() -> Document + Send>>;

/// An execution order, and a place in memory for every tensor. It dereferences to the top level's [`BlockPlan`].
#[derive(Clone)]
pub struct Plan {
    arena_bytes: u64,
    offsets: Arc<[u64]>,
    document: Arc<Deferred>,
}

impl Plan {
    /// A plan whose details are written out when they are first asked for.
    pub(super) fn deferred(
        arena_bytes: u64,
        offsets: Arc<[u64]>,
        write: impl FnOnce() -> Document + Send + 'static,
    ) -> Self {
        Self { arena_bytes, offsets, document: Arc::new(LazyLock::new(Box::new(write))) }
    }

    pub(super) fn new(document: Document) -> Self {
        let offsets = document.root.buffers.iter().map(|buffer| buffer.offset).collect();
        Self::deferred(document.root.arena_bytes, offsets, move || document)
    }

    /// The bytes to allocate.
    pub fn arena_bytes(&self) -> u64 {
        self.arena_bytes
    }

    /// Each buffer's offset. A resolved plan has these and its size at once, and writes the rest out on first use.
    pub fn offsets(&self) -> &[u64] {
        &self.offsets
    }

    /// What it assumes of the runtime. How it was searched for is not kept.
    pub fn options(&self) -> &PlanOptions {
        &self.document.options
    }

    /// The sizes that it was made for.
    pub fn sizes(&self) -> &BoundSizes {
        &self.document.sizes
    }

    /// All resident memory, in and outside the arena.
    pub fn footprint(&self) -> &Footprint {
        &self.document.footprint
    }

    /// Unknown operators, stale annotations and the like.
    pub fn warnings(&self) -> &[String] {
        &self.document.warnings
    }

    /// The data-dependent sizes to [bound](crate::Bindings::bound) so that every tensor gets a buffer. While there are
    /// any, the plan is incomplete, and a run takes more than its arena.
    pub fn needs_bounds(&self) -> &[String] {
        &self.document.needs_bounds
    }

    /// The node that makes one of [`Self::needs_bounds`], as text for people.
    pub fn made_by(&self, size: &str) -> Option<&str> {
        self.document.made_by.get(size).map(String::as_str)
    }

    /// Its versioned JSON form.
    pub fn to_json(&self) -> String {
        serde_json::to_string(&**self.document).unwrap_or_default()
    }

    /// Reads what [`Self::to_json`] of any release wrote. Only [`Model::verify`](crate::Model::verify) says whether it is safe.
    ///
    /// # Errors
    /// If the text is not a plan, or is of a later format version.
    pub fn from_json(text: &str) -> Result<Self> {
        let mut document: Document = read_versioned(text, "plan", FORMAT_VERSION)?;
        document.root.link();
        Ok(Self::new(document))
    }
}

impl std::ops::Deref for Plan {
    type Target = BlockPlan;
    fn deref(&self) -> &BlockPlan {
        &self.document.root
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plan({} buffers in {} bytes)", self.offsets.len(), self.arena_bytes)
    }
}
