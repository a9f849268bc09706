//! Packing buffers that each have an alignment of their own. The search knows one alignment, so it only chooses which
//! buffer lies above which, and each then drops to the lowest offset that its own alignment allows.

use super::{MAX_BYTES, Options, PlacementOrder, height, items, pack};
use crate::error::{Result, ensure};

/// The offsets and their height. Lifetimes are half-open, and each size is a multiple of its alignment, a power of two.
pub(crate) fn pack_aligned(
    lifetimes: &[(u32, u32)],
    sizes: &[u64],
    alignments: &[u64],
    options: &Options,
) -> Result<(Vec<u64>, u64)> {
    let items = items(lifetimes, sizes);
    let pack_at = |alignment: u64| pack(&items, &Options { alignment, ..options.clone() });
    let coarsest = alignments.iter().copied().max().unwrap_or(1);
    let packing = pack_at(coarsest)?;
    if sizes.iter().all(|size| size % coarsest == 0) {
        return Ok((packing.offsets, packing.height));
    }
    let settle = |offsets: &[u64]| -> Result<(Vec<u64>, u64)> {
        let offsets = PlacementOrder::from_offsets(lifetimes, offsets).offsets(sizes, |index| alignments[index])?;
        let height = height(&offsets, sizes);
        Ok((offsets, height))
    };
    // Padding every buffer wins where most want the coarsest alignment, and padding none where few do.
    let best = std::cmp::min_by_key(settle(&packing.offsets)?, settle(&pack_at(1)?.offsets)?, |packed| packed.1);
    ensure!(best.1 <= MAX_BYTES, Overflow, "the packed buffers take more than {MAX_BYTES} bytes");
    Ok(best)
}
