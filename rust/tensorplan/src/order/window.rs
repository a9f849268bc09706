//! A run of steps, cut out of an order and reduced for search. Whatever lies outside it stays where it is.
//!
//! A node is *lazy* if running it never lowers the live bytes, and its step is never higher than that of the node that
//! needs it. Some best order runs each lazy node as late as it can, so only the other nodes are choices.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::dag::Dag;
use super::lists::Lists;
use super::problem::{Lifetimes, Rank, Step};
use crate::table::{Id, Table, ids};

ids! {
    /// A node of a window, by its step in it. One more, which does nothing, comes after all of them.
    pub(super) Member;
    /// A buffer that dies inside a window.
    DyingId;
}

/// The longest window. It bounds the table of ancestors at 2 MiB.
pub(super) const MAX_STEPS: usize = 4096;

pub(super) fn contains(set: &[u64], node: Member) -> bool {
    set[node.index() / 64] >> (node.0 % 64) & 1 == 1
}

fn insert(set: &mut [u64], node: Member) {
    set[node.index() / 64] |= 1 << (node.0 % 64);
}

/// The nodes that word number `index` of a set holds, in rising order.
fn members(index: usize, mut word: u64) -> impl Iterator<Item = Member> {
    std::iter::from_fn(move || {
        let node = (word != 0).then(|| Member(index as u32 * 64 + word.trailing_zeros()));
        word &= word.wrapping_sub(1);
        node
    })
}

/// For each node, the set of itself and its ancestors.
struct Ancestors {
    words: usize,
    table: Vec<u64>,
}

impl Ancestors {
    fn of(&self, node: Member) -> &[u64] {
        &self.table[node.index() * self.words..][..node.index() / 64 + 1]
    }

    /// Drops the nodes that are ancestors of others in the list. Gives the set of all of them with their ancestors.
    fn keep_latest(&self, nodes: &mut Vec<Member>) -> Vec<u64> {
        let mut covered = vec![0; self.words];
        nodes.sort_unstable_by(|a, b| b.cmp(a));
        nodes.retain(|&node| {
            let is_new = !contains(&covered, node);
            if is_new {
                covered.iter_mut().zip(self.of(node)).for_each(|(word, more)| *word |= more);
            }
            is_new
        });
        covered
    }
}

#[derive(Default)]
struct Node {
    made: u64,
    /// The part of `made` that outlives the step.
    kept: u64,
    /// The buffers that it may be the last to read.
    frees: SmallVec<[DyingId; 2]>,
    /// For each result that may overwrite one of `frees`, those that it may.
    donors: Vec<SmallVec<[DyingId; 2]>>,
}

struct Dying {
    bytes: u64,
    last_readers: SmallVec<[Member; 4]>,
}

pub(super) struct Window {
    /// The last member has none.
    pub ranks: Table<Member, Rank>,
    nodes: Table<Member, Node>,
    buffers: Table<DyingId, Dying>,
    ancestors: Ancestors,
    /// For each choice, the choices that it waits for directly or through lazy nodes.
    pub waits_for: Lists<Member, Member>,
    /// The reverse of `waits_for`.
    pub enables: Lists<Member, Member>,
    /// The nodes that are not lazy, in order.
    pub choices: Vec<Member>,
    /// What is live before the first step.
    pub entry_bytes: u64,
    /// What it cost to build.
    pub work: usize,
}

impl Window {
    /// `steps` gives each node's step in `order`, and `life` its lifetimes. `range` is not empty.
    pub fn new(dag: &Dag, order: &[Rank], steps: &Table<Rank, Step>, life: &Lifetimes, range: Range<usize>) -> Self {
        let inside = &order[range.clone()];
        let ranks: Table<Member, Rank> = inside.iter().copied().collect();
        let words = inside.len() / 64 + 1;
        let mut ancestors = Ancestors { words, table: Vec::with_capacity(words * (inside.len() + 1)) };
        let mut edges = Vec::new();
        let mut visits = 0;
        for node in Member::first(inside.len() + 1) {
            let mut before: Vec<Member> = match ranks.get(node) {
                Some(&outer) => {
                    let all = dag.predecessors(outer).inspect(|_| visits += 1);
                    all.filter_map(|other| steps[other].0.checked_sub(range.start as u32)).map(Member).collect()
                }
                None => ranks.keys().collect(),
            };
            let mut set = ancestors.keep_latest(&mut before);
            insert(&mut set, node);
            ancestors.table.extend(set);
            edges.extend(before.into_iter().map(|other| (other, node)));
        }

        let mut numbers = FxHashMap::default();
        let mut dying: Vec<(u64, Vec<Member>)> = Vec::new();
        for (node, &outer) in ranks.iter() {
            visits += dag.reads[outer].len();
            for &id in dag.reads[outer].iter().filter(|&&id| life.spans[id].1.index() < range.end) {
                let number = *numbers.entry(id).or_insert_with(|| {
                    dying.push((dag.buffer(id).bytes, Vec::new()));
                    DyingId(dying.len() as u32 - 1)
                });
                dying[number.index()].1.push(node);
            }
        }
        let sized =
            |&outer: &Rank| Node { made: dag.made_bytes(outer), kept: dag.kept_bytes(outer), ..Node::default() };
        let mut nodes: Table<Member, Node> = inside.iter().map(sized).chain([Node::default()]).collect();
        let with_last_readers = |(number, (bytes, mut readers)): (DyingId, (u64, Vec<Member>))| {
            ancestors.keep_latest(&mut readers);
            readers.iter().for_each(|&reader| nodes[reader].frees.push(number));
            Dying { bytes, last_readers: readers.into() }
        };
        let buffers: Table<DyingId, Dying> = DyingId::first(dying.len()).zip(dying).map(with_last_readers).collect();
        for ((_, node), &outer) in nodes.iter_mut().zip(inside) {
            for &id in &dag.makes[outer] {
                let local = dag.buffer(id).donors.iter().filter_map(|donor| numbers.get(donor).copied());
                let donors: SmallVec<_> = local.filter(|donor| node.frees.contains(donor)).collect();
                node.donors.extend(Some(donors).filter(|donors| !donors.is_empty()));
            }
        }

        let choices = find_choices(&nodes, &buffers, &Lists::new(nodes.len(), edges.iter().copied()));
        let waits = nearest_choices(&choices, &ancestors);
        let fresh = dag.makes[inside[0]].iter().filter(|&&id| life.reuses[id].is_none());
        Self {
            entry_bytes: life.live[range.start] - fresh.map(|&id| dag.buffer(id).bytes).sum::<u64>(),
            work: visits + (edges.len() + waits.len() + buffers.len()) * (24 + words / 2),
            waits_for: Lists::new(nodes.len(), waits.iter().copied()),
            enables: Lists::new(nodes.len(), waits.iter().map(|&(later, earlier)| (earlier, later))),
            ranks,
            nodes,
            buffers,
            ancestors,
            choices,
        }
    }

    pub fn empty_set(&self) -> Vec<u64> {
        vec![0; self.ancestors.words]
    }

    /// Runs a choice after the lazy nodes that it needs, and tells `ran` of each. Gives the bytes at its step, which
    /// is the highest of them, and the bytes after it.
    pub fn run(&self, choice: Member, done: &mut [u64], mut live: u64, mut ran: impl FnMut(Member)) -> (u64, u64) {
        for (index, &needed) in self.ancestors.of(choice).iter().enumerate() {
            for id in members(index, needed & !done[index]) {
                insert(done, id);
                ran(id);
                let node = &self.nodes[id];
                let is_dead = |buffer: &Dying| buffer.last_readers.iter().all(|&reader| contains(done, reader));
                let dead = node.frees.iter().map(|&id| &self.buffers[id]).filter(|buffer| is_dead(buffer));
                let after = live + node.kept - dead.map(|buffer| buffer.bytes).sum::<u64>();
                if id == choice {
                    let mut taken = SmallVec::<[DyingId; 2]>::new();
                    for donors in &node.donors {
                        let is_free = |id: &&DyingId| !taken.contains(id) && is_dead(&self.buffers[**id]);
                        taken.extend(donors.iter().find(is_free).copied());
                    }
                    let saved: u64 = taken.iter().map(|&id| self.buffers[id].bytes).sum();
                    return (live + node.made - saved, after);
                }
                live = after;
            }
        }
        (live, live)
    }
}

fn find_choices(
    nodes: &Table<Member, Node>,
    buffers: &Table<DyingId, Dying>,
    successors: &Lists<Member, Member>,
) -> Vec<Member> {
    // How far above the bytes live before a node some step is sure to rise, up to and with the next choice.
    let mut rises = Table::filled(0, nodes.len());
    let mut choices = Vec::new();
    for (id, node) in nodes.iter().rev() {
        let bytes = |&id: &DyingId| buffers[id].bytes;
        let freed: u64 = node.frees.iter().map(bytes).sum();
        let saved: u64 = node.donors.iter().map(|donors| bytes(&donors[0])).sum();
        let next_rise = successors[id].iter().map(|&next| rises[next]).min();
        let lazy_rise = node.kept.checked_sub(freed).zip(next_rise).map(|(growth, next)| growth + next);
        // If its one input is its donor, the node either frees that and overwrites it, or does neither.
        let highest = if node.frees.len() == 1 && node.donors.len() == 1 { node.made - saved } else { node.made };
        rises[id] = lazy_rise.filter(|&rise| rise >= highest).unwrap_or_else(|| {
            choices.push(id);
            node.made - saved
        });
    }
    choices.reverse();
    choices
}

/// Pairs of a choice and an earlier one that it needs, with no third between them.
fn nearest_choices(choices: &[Member], ancestors: &Ancestors) -> Vec<(Member, Member)> {
    let mut earlier = vec![0; ancestors.words];
    let mut pairs = Vec::new();
    for &choice in choices {
        let mut open: Vec<u64> = ancestors.of(choice).iter().zip(&earlier).map(|(a, b)| a & b).collect();
        for index in (0..open.len()).rev() {
            while let Some(bit) = open[index].checked_ilog2() {
                let nearest = Member(index as u32 * 64 + bit);
                pairs.push((choice, nearest));
                open.iter_mut().zip(ancestors.of(nearest)).for_each(|(word, covered)| *word &= !covered);
            }
        }
        insert(&mut earlier, choice);
    }
    pairs
}
