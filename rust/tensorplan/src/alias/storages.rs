//! Which values of a block are one storage, and which storages may be.
//!
//! A value's *root* is the value whose memory it certainly is. Storages that may overlap form one *class*, within which
//! reads and writes keep their order. Nodes are numbered by their *rank* in the block's valid order.

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use crate::ir::{Block, BlockId, Graph, Node, NodeId, ValueId, ValueKind};
use crate::ops::{Alias, Aliasing, Effects, Registry};
use crate::shapes::Analysis;

pub(crate) struct Storages<'a> {
    pub analysis: &'a Analysis,
    pub graph: &'a Graph,
    pub id: BlockId,
    pub block: &'a Block,
    /// By slot; as are the two after it.
    roots: Vec<ValueId>,
    classes: Vec<u32>,
    aliases: Vec<Option<Alias>>,
    /// By class: how many storages it has, and the rank of the last node that writes it.
    members: Vec<u32>,
    last_writes: Vec<Option<u32>>,
    /// By position in the file.
    ranks: Vec<u32>,
    /// By operator: it gives a view or a copy, and the analysis does not say which for every size that is meant.
    in_doubt: Vec<bool>,
    /// A result that is a view at some sizes only, and is written later.
    pub undecided: Option<ValueId>,
}

impl<'a> Storages<'a> {
    /// As a plan at the analysis's sizes has them: a result that is sometimes a view is a copy, unless a write could tell.
    pub(crate) fn new(analysis: &'a Analysis, id: BlockId) -> Self {
        let graph = &*analysis.graph;
        let block = &graph[id];
        let mut ranks = vec![0; block.nodes.len()];
        (0..).zip(&block.sorted).for_each(|(rank, &node)| ranks[graph[node].position()] = rank);
        let mut this = Self {
            analysis,
            graph,
            id,
            block,
            roots: block.values.clone(),
            classes: Vec::new(),
            aliases: vec![None; block.values.len()],
            members: Vec::new(),
            last_writes: Vec::new(),
            ranks,
            in_doubt: vec![false; graph.ops.len()],
            undecided: None,
        };
        // First as if every result that is sometimes a view were one, to see which of them a write could reach.
        this.classify(|_| true, &[]);
        let mut any_copy = false;
        for (rank, value, alias) in this.results() {
            let alias = match alias {
                _ if !this.has_memory(value) => continue,
                Alias::Sometimes(base) if this.last_write(value).is_some_and(|last| last > rank) => {
                    if graph[*base].producer == graph[value].producer {
                        Alias::View(*base)
                    } else {
                        this.undecided = this.undecided.or(Some(value));
                        Alias::Maybe([*base].into())
                    }
                }
                Alias::Maybe(bases) if bases.is_empty() => Alias::Fresh,
                alias => alias.clone(),
            };
            any_copy |= matches!(alias, Alias::Sometimes(_));
            let slot = this.slot(value);
            if let Alias::View(base) = alias {
                this.roots[slot] = this.root(base);
            }
            this.aliases[slot] = Some(alias);
        }
        if any_copy {
            let copies: Vec<bool> =
                this.aliases.iter().map(|alias| matches!(alias, Some(Alias::Sometimes(_)))).collect();
            this.classify(|slot| !copies[slot], &[]);
        }
        this.count_members();
        this
    }

    /// With every overlap that some size or runtime could bring, which only makes an edit keep more or refuse.
    pub(crate) fn at_any_size(analysis: &'a Analysis, id: BlockId, registry: &Registry) -> Self {
        let mut this = Self::new(analysis, id);
        let graph = this.graph;
        // Where the analysis does not hold at every size, what it found to be a copy may be a view at the others.
        let conditional = analysis.assumed().next().is_some();
        let may_view = |op| {
            let operator = registry.resolve(graph.dialect, op);
            operator.results.iter().any(|result| matches!(result, Aliasing::MaybeView(_)))
        };
        this.in_doubt = graph.ops.iter().map(|(_, op)| conditional && may_view(op)).collect();
        let doubted = this.nodes().map(|(_, _, node, _)| node).filter(|node| this.in_doubt[node.op.index()]);
        let pairs: Vec<_> =
            doubted.filter_map(|node| node.results().next().zip(node.inputs.first().copied())).collect();
        this.classify(|_| true, &pairs);
        this.count_members();
        this
    }

    /// Views are no storages of their own, so this must wait for the roots.
    fn count_members(&mut self) {
        self.members = vec![0; self.slots()];
        for &value in &self.block.values {
            let class = self.class(value);
            self.members[class] += u32::from(self.root(value) == value);
        }
    }

    fn classify(&mut self, joins: impl Fn(usize) -> bool, also: &[(ValueId, ValueId)]) {
        let outside = self.block.values.len();
        let mut sets = UnionFind::<u32>::new(outside + 1);
        let mut join = |a: usize, b: usize| _ = sets.union(a as u32, b as u32);
        let mut tied = FxHashMap::default();
        for &constant in &self.block.constants {
            // A subgraph's own weight that has no storage in the file, such as a variable, may be any other.
            let key = self.graph[constant].weight.as_ref().and_then(|weight| weight.storage_key());
            join(self.slot(constant), key.map_or(outside, |key| *tied.entry(key).or_insert(self.slot(constant))));
        }
        for input in self.block.input_values() {
            match self.graph[input].weight.as_ref().and_then(|weight| weight.storage_key()) {
                // What a subgraph is given may all be one storage.
                _ if self.id != BlockId::ROOT && !self.analysis.carried.contains(&input) => {
                    join(self.slot(input), outside)
                }
                Some(key) => join(self.slot(input), *tied.entry(key).or_insert(self.slot(input))),
                None => {}
            }
        }
        for (_, value, alias) in self.results().filter(|result| self.has_memory(result.1) && joins(self.slot(result.1)))
        {
            alias.bases().iter().for_each(|&base| join(self.slot(value), self.slot(base)));
        }
        also.iter().for_each(|&(a, b)| join(self.slot(a), self.slot(b)));
        self.classes = sets.into_labeling();
        self.last_writes = vec![None; outside + 1];
        for (rank, _, _, effects) in self.nodes() {
            for &written in &effects.writes {
                let class = self.class(written);
                self.last_writes[class] = Some(rank);
            }
        }
    }

    pub(crate) fn nodes(&self) -> impl DoubleEndedIterator<Item = (u32, NodeId, &'a Node, &'a Effects)> + use<'a> {
        let (graph, analysis) = (self.graph, self.analysis);
        self.block
            .sorted
            .iter()
            .enumerate()
            .map(move |(rank, &node)| (rank as u32, node, &graph[node], &analysis.effects[node]))
    }

    /// Each result with its node's rank, and its alias as the rule gave it.
    fn results(&self) -> impl Iterator<Item = (u32, ValueId, &'a Alias)> + use<'a> {
        self.nodes().flat_map(|(rank, _, node, effects)| {
            node.outputs.iter().zip(&effects.aliases).filter_map(move |(output, alias)| Some((rank, (*output)?, alias)))
        })
    }

    /// The number of slots: one for each value of the block, and a last one that all captures share.
    pub(crate) fn slots(&self) -> usize {
        self.block.values.len() + 1
    }

    pub(crate) fn slot(&self, value: ValueId) -> usize {
        let value = &self.graph[value];
        if value.block == self.id { value.slot as usize } else { self.block.values.len() }
    }

    pub(crate) fn has_memory(&self, value: ValueId) -> bool {
        self.analysis.facts[value].kind != ValueKind::Scalar
    }

    pub(crate) fn root(&self, value: ValueId) -> ValueId {
        self.roots.get(self.slot(value)).copied().unwrap_or(value)
    }

    pub(crate) fn class(&self, value: ValueId) -> usize {
        self.classes[self.slot(value)] as usize
    }

    /// A result's alias in this plan. `Sometimes` is then a copy.
    pub(crate) fn alias(&self, value: ValueId) -> Option<&Alias> {
        self.aliases.get(self.slot(value))?.as_ref()
    }

    /// Whether no other storage may overlap the value's.
    pub(crate) fn is_alone(&self, value: ValueId) -> bool {
        self.members[self.class(value)] == 1
    }

    pub(crate) fn last_write(&self, value: ValueId) -> Option<u32> {
        self.last_writes[self.class(value)]
    }

    pub(crate) fn written_inputs(&self) -> Vec<ValueId> {
        self.block.input_values().filter(|&input| self.last_write(input).is_some()).collect()
    }

    /// The rank of the node that gives a value, if it is one of this block's.
    pub(crate) fn producer(&self, value: ValueId) -> Option<u32> {
        let value = &self.graph[value];
        value.producer.filter(|_| value.block == self.id).map(|node| self.ranks[self.graph[node].position()])
    }

    /// Whether a node looks at the elements of its inputs. One that only makes views does not.
    pub(crate) fn reads_elements(&self, node: &Node, effects: &Effects) -> bool {
        // A member that is appended in place is copied, and a row that lies in a Scan's result is computed.
        let is_view = |result: ValueId| {
            matches!(self.alias(result), Some(Alias::View(base)) if node.inputs.contains(base))
                && self.analysis.facts[result].kind != ValueKind::Sequence
        };
        let only_views =
            || node.results().next().is_some() && node.results().all(is_view) && !self.in_doubt[node.op.index()];
        !effects.writes.is_empty() || !effects.runs.is_empty() || !(effects.metadata_only || only_views())
    }
}
