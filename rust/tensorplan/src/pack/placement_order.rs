//! A packing that holds at any sizes: buffers in a fixed order from bottom to top, each resting on those below.
//! Of two buffers that are live together, one is always below the other, directly or through others.

use std::collections::BTreeMap;

use crate::error::{Result, err};

/// Who rests on whom. A buffer's offset is the highest end among its `below`, or 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PlacementOrder {
    /// Every buffer once, from bottom to top.
    pub ranking: Vec<u32>,
    /// Per buffer, the lower ones that it touches, without those that another of them lies on.
    pub below: Vec<Vec<u32>>,
}

impl PlacementOrder {
    /// Places buffers with these half-open lifetimes in this order, which has each of them once.
    pub(crate) fn from_ranking(lifetimes: &[(u32, u32)], ranking: Vec<u32>) -> Self {
        // The stack as seen from above: the start of each visible stretch, to its end and its buffer.
        let mut visible: BTreeMap<u32, (u32, u32)> = BTreeMap::new();
        let mut below = vec![Vec::new(); lifetimes.len()];
        for &buffer in &ranking {
            let (lower, upper) = lifetimes[buffer as usize];
            if lower == upper {
                continue;
            }
            while let Some((&from, &(to, other))) = visible.range(..upper).next_back().filter(|(_, end)| end.0 > lower)
            {
                // A buffer that is partly hidden here is below the one that hides it, and needs no entry.
                let (first, last) = lifetimes[other as usize];
                if from <= first.max(lower) && to >= last.min(upper) {
                    below[buffer as usize].push(other);
                }
                if from < lower {
                    visible.insert(from, (lower, other));
                } else {
                    visible.remove(&from);
                }
                if to > upper {
                    visible.insert(upper, (to, other));
                }
            }
            visible.insert(lower, (upper, buffer));
        }
        Self { ranking, below }
    }

    /// Orders buffers as a packing has them.
    pub(super) fn from_offsets(lifetimes: &[(u32, u32)], offsets: &[u64]) -> Self {
        let mut ranking: Vec<u32> = (0..offsets.len() as u32).collect();
        ranking.sort_by_key(|&buffer| offsets[buffer as usize]);
        Self::from_ranking(lifetimes, ranking)
    }

    /// The end of the highest buffer at these sizes.
    pub(crate) fn height(&self, sizes: &[u64]) -> Result<u64> {
        Ok(super::height(&self.offsets(sizes, |_| 1)?, sizes))
    }

    /// Each buffer's offset at these sizes, rounded up to its alignment. Every end fits in 64 bits.
    pub(super) fn offsets(&self, sizes: &[u64], alignment: impl Fn(usize) -> u64) -> Result<Vec<u64>> {
        let mut offsets = vec![0u64; sizes.len()];
        for buffer in self.ranking.iter().map(|&buffer| buffer as usize) {
            let ends = self.below[buffer].iter().map(|&other| offsets[other as usize] + sizes[other as usize]);
            let offset = ends.max().unwrap_or(0).checked_next_multiple_of(alignment(buffer));
            let offset = offset.filter(|offset| offset.checked_add(sizes[buffer]).is_some());
            offsets[buffer] = offset.ok_or_else(|| err!(Overflow, "the arena's size does not fit in 64 bits"))?;
        }
        Ok(offsets)
    }
}
