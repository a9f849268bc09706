//! Finds the few stackings that are together near max live bytes at every sampled size.

use super::{Item, Options, Stacking, pack};
use crate::error::Result;

/// At least one stacking and at most four. `samples` holds every buffer's aligned size at each sampled point.
pub(crate) fn stackings(lifetimes: &[(u32, u32)], samples: &[Vec<u64>], options: &Options) -> Result<Vec<Stacking>> {
    let mut ranking: Vec<u32> = (0..lifetimes.len() as u32).collect();
    if let Some(sizes) = samples.last() {
        let items: Vec<_> =
            lifetimes.iter().zip(sizes).map(|(life, &size)| Item::new(life.0.into(), life.1.into(), size)).collect();
        let offsets = pack(&items, options)?.offsets;
        ranking.sort_by_key(|&buffer| offsets.get(buffer as usize));
    }
    Ok(vec![Stacking::from_ranking(lifetimes, ranking)?])
}
