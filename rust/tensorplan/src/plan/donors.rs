//! Which results may overwrite which inputs. The order then decides whether such an input dies at that node.

use super::Job;
use super::memory::Memory;
use crate::alias::Storages;
use crate::ir::{Fact, NodeId, ValueId, layout};
use crate::ops::Alias;

/// Only a node's first few operands are tried as donors, so that a sum of thousands costs linear time.
const MOST_DONORS: usize = 8;

impl Memory {
    pub(super) fn find_donors(&mut self, job: Job, storages: &Storages) {
        let facts = &job.analysis.facts;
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
        let analysis = storages.analysis;
        let facts = &analysis.facts;
        let made = &facts[result];
        let Some((buffer, donor)) = self.buffer_of(storages, result).zip(self.buffer_of(storages, input)) else {
            return;
        };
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
        let fits = donor.index() >= self.carried
            && self.buffers[donor.index()].bytes == self.buffers[buffer.index()].bytes
            && fills(input)
            && !clones_more
            && operands.all(|&other| laid_alike(&facts[other]));
        let donors = &mut self.buffers[buffer.index()].lifetime.donors;
        if fits && !donors.contains(&donor) {
            donors.push(donor);
        }
    }
}
