//! The storages that the options take out of the arena: written-back state, the caller's outputs, and results that
//! depend on weights alone.

use rustc_hash::{FxHashMap, FxHashSet};
use wildmatch::WildMatch;

use super::{Job, Place, WeightNodes, mutations};
use crate::alias::Storages;
use crate::error::{Result, ensure, listing};
use crate::ir::{ValueId, layout};
use crate::ops::Alias;
use crate::order::Rank;

#[derive(Default)]
pub(super) struct Moved {
    /// For the root of each such storage: where it is, and the value whose memory that is.
    pub places: FxHashMap<ValueId, (Place, ValueId)>,
    /// The ranks of the nodes that depend on weights alone.
    pub weight_only: Vec<Rank>,
}

pub(super) fn moved(job: Job, storages: &Storages, edges: &mut Vec<(Rank, Rank)>) -> Result<Moved> {
    let options = job.options;
    let mut moved = Moved::default();
    if options.write_back {
        write_back(job, storages, edges, &mut moved);
    }
    let outputs = || storages.block.output_values().filter(|&output| storages.has_memory(output));
    let name = |output: ValueId| storages.graph[output].name();
    for pattern in &options.caller_outputs {
        let matcher = WildMatch::new(pattern);
        let chosen: Vec<_> = outputs().filter(|&output| matcher.matches(name(output))).collect();
        ensure!(
            !chosen.is_empty(),
            Usage,
            "{pattern:?} matches no output; the outputs are {}",
            listing(outputs().map(name))
        );
        for root in chosen.into_iter().map(|output| storages.root(output)) {
            let is_tensor = job.analysis.facts[root].is_tensor();
            if is_tensor && storages.alias(root).is_some_and(|alias| *alias != Alias::Constant) {
                moved.places.entry(root).or_insert((Place::Output, root));
            }
        }
    }
    match options.weight_nodes {
        WeightNodes::Run => {}
        WeightNodes::Load => weight_only(job, storages, Place::Load, &mut moved),
        WeightNodes::Fuse => weight_only(job, storages, Place::Fused, &mut moved),
    }
    Ok(moved)
}

fn write_back(job: Job, storages: &Storages, edges: &mut Vec<(Rank, Rank)>, moved: &mut Moved) {
    let Storages { graph, analysis, .. } = *storages;
    let mut readers = vec![Vec::new(); storages.slots()];
    for (rank, _, node, _) in storages.nodes().filter(|(_, _, node, effects)| storages.reads_elements(node, effects)) {
        node.inputs.iter().for_each(|&input| readers[storages.class(input)].push(rank));
    }
    // A state whose old value is returned must keep it to the end.
    let mut spoken_for: FxHashSet<usize> =
        storages.block.output_values().map(|output| storages.class(output)).collect();
    for (state, new) in mutations(graph, job.signature) {
        let (root, class) = (storages.root(new), storages.class(state));
        let (Some(rank), Some(id)) = (storages.producer(root), graph[root].producer) else { continue };
        let (old, made, effects) = (&analysis.facts[state], &analysis.facts[root], &analysis.effects[id]);
        let size = |value: ValueId| {
            analysis.facts[value].dtype.map(|dtype| layout::bytes_of(&layout::extent(&analysis.facts[value]), dtype))
        };
        let fills_state = analysis.facts[new].dtype == old.dtype
            && analysis.facts[new].shape == old.shape
            && layout::same_strides(old, &analysis.facts[new])
            && [old, made, &analysis.facts[new]]
                .iter()
                .all(|fact| fact.offset == 0 && layout::extent(fact) == fact.numel())
            && size(root) == size(state);
        // The node may read the state only where it is about to write: as the tensor that it updates, or element by element.
        let mut in_state = graph[id].inputs.iter().filter(|&&input| storages.class(input) == class);
        let is_updated = in_state.clone().count() == 1;
        let safe = in_state.all(|&input| {
            let read = &analysis.facts[input];
            let same_place = storages.root(input) == state
                && read.offset == 0
                && read.dtype == made.dtype
                && read.shape == made.shape;
            same_place
                && layout::same_strides(read, made)
                && (effects.elementwise || (is_updated && effects.updates == Some(input)))
        });
        let free = storages.last_write(state).is_none() && readers[class].last().is_none_or(|&last| last <= rank);
        let own =
            storages.alias(root) == Some(&Alias::Fresh) && storages.is_alone(root) && !moved.places.contains_key(&root);
        if fills_state && safe && free && own && spoken_for.insert(class) {
            moved.places.insert(root, (Place::State, state));
            edges.extend(
                readers[class].iter().filter(|&&reader| reader < rank).map(|&reader| (Rank(reader), Rank(rank))),
            );
        }
    }
}

fn weight_only(job: Job, storages: &Storages, place: Place, moved: &mut Moved) {
    let graph = storages.graph;
    let class = |value: ValueId| storages.class(value);
    let changing: FxHashSet<usize> =
        mutations(graph, job.signature).into_iter().map(|(state, _)| class(state)).collect();
    let returned: FxHashSet<usize> = storages.block.output_values().map(class).collect();
    let mut fixed = vec![false; storages.slots()];
    for input in storages.block.input_values().filter(|&input| graph[input].weight.is_some()) {
        fixed[storages.slot(input)] = storages.last_write(input).is_none() && !changing.contains(&class(input));
    }
    for (rank, _, node, effects) in storages.nodes() {
        let pure = effects.known
            && !effects.random
            && !effects.assertion
            && effects.writes.is_empty()
            && effects.runs.is_empty();
        let lasts = |result: ValueId| storages.last_write(result).is_none() && !returned.contains(&class(result));
        if pure && node.inputs.iter().all(|&input| fixed[storages.slot(input)]) && node.results().all(lasts) {
            moved.weight_only.push(Rank(rank));
            for result in node.results() {
                fixed[storages.slot(result)] = true;
                if storages.root(result) == result
                    && storages.alias(result).is_some_and(|alias| *alias != Alias::Constant)
                {
                    moved.places.insert(result, (place, result));
                }
            }
        }
    }
}
