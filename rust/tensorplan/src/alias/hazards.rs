//! What must run before what: data flow, reads and writes of one storage, random draws and assertions.
//! Every edge goes from a lower rank to a higher one, and there are at most a few for each operand.

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Storages;
use crate::ir::{BlockId, NodeId};
use crate::ops::Registry;
use crate::shapes::Analysis;

pub(crate) fn hazards(storages: &Storages) -> Vec<(u32, u32)> {
    let mut edges = Vec::with_capacity(storages.block.nodes.len() * 2);
    let mut last_write: Vec<Option<u32>> = vec![None; storages.slots()];
    let mut reads: Vec<SmallVec<[u32; 2]>> = vec![SmallVec::new(); storages.slots()];
    let mut last_draw = None;
    for (rank, _, node, effects) in storages.nodes() {
        let mut after = |earlier: Option<u32>| {
            edges.extend(earlier.filter(|&earlier| earlier != rank).map(|earlier| (earlier, rank)))
        };
        node.inputs.iter().for_each(|&input| after(storages.producer(input)));
        if effects.random {
            after(last_draw.replace(rank));
        }
        if !storages.reads_elements(node, effects) {
            continue;
        }
        for &input in node.inputs.iter().filter(|&&input| storages.last_write(input).is_some()) {
            after(last_write[storages.class(input)]);
            reads[storages.class(input)].push(rank);
        }
        for &written in &effects.writes {
            reads[storages.class(written)].drain(..).for_each(|reader| after(Some(reader)));
            last_write[storages.class(written)] = Some(rank);
        }
    }
    if storages.nodes().any(|(.., effects)| effects.assertion) {
        assertions(storages, &mut edges);
    }
    edges
}

/// An assertion stays ahead of the later nodes that use what it checks.
///
/// One on a tensor's dtype or shape checks that tensor. One on a number checks every number and tensor that size
/// arithmetic ties to it. One on elements, or on a number that was read from elements, may check anything that went into
/// them, so it stays ahead of all.
fn assertions(storages: &Storages, edges: &mut Vec<(u32, u32)>) {
    let mut tied = UnionFind::<usize>::new(storages.slots());
    let mut from_elements = vec![false; storages.slots()];
    for (_, _, node, effects) in storages.nodes() {
        for number in node.results().filter(|&result| !storages.has_memory(result)) {
            from_elements[storages.slot(number)] = node.inputs.iter().any(|&input| match storages.has_memory(input) {
                true => !effects.metadata_only,
                false => from_elements[storages.slot(input)],
            });
            node.inputs.iter().for_each(|&input| _ = tied.union(storages.slot(number), storages.slot(input)));
        }
    }
    let (mut on_value, mut on_numbers, mut on_all) = (vec![None; storages.slots()], vec![None; storages.slots()], None);
    for (rank, _, node, effects) in storages.nodes() {
        let slots = || node.inputs.iter().map(|&input| storages.slot(input));
        let checks = slots().flat_map(|slot| [on_value[slot], on_numbers[tied.find_mut(slot)]]).chain([on_all]);
        edges.extend(checks.flatten().map(|assertion| (assertion, rank)));
        if !effects.assertion {
            continue;
        }
        for &input in &node.inputs {
            match storages.has_memory(input) {
                false if from_elements[storages.slot(input)] => on_all = Some(rank),
                false => on_numbers[tied.find_mut(storages.slot(input))] = Some(rank),
                true if effects.metadata_only => on_value[storages.slot(input)] = Some(rank),
                true => on_all = Some(rank),
            }
        }
    }
}

/// The first node of `order` that, at some size, would see other writes or draws than in the block's own valid order.
pub(crate) fn first_disturbed(
    analysis: &Analysis,
    block: BlockId,
    registry: &Registry,
    order: &[NodeId],
) -> Option<NodeId> {
    let storages = Storages::at_any_size(analysis, block, registry);
    let own = versions_seen(&storages, &storages.block.sorted);
    let other = versions_seen(&storages, order);
    order.iter().copied().find(|node| own.get(node) != other.get(node))
}

/// For each node in some order of the block, how many writes to each input that it reads come before it, and how many draws if
/// it is random. Two orders compute the same if these agree.
fn versions_seen(storages: &Storages, order: &[NodeId]) -> FxHashMap<NodeId, Vec<usize>> {
    let mut writes = vec![0; storages.slots()];
    let mut draws = 0;
    let step = |&node: &NodeId| {
        let effects = &storages.analysis.effects[node];
        let reads = storages.reads_elements(&storages.graph[node], effects);
        let read = storages.graph[node].inputs.iter().filter(|_| reads);
        let seen = read.map(|&input| writes[storages.class(input)]).chain(effects.random.then_some(draws)).collect();
        effects.writes.iter().for_each(|&written| writes[storages.class(written)] += 1);
        draws += usize::from(effects.random);
        (node, seen)
    };
    order.iter().map(step).collect()
}
