//! What slabs cost in a runtime on a CPU, in multiply-adds of a large product. The figures rank choices, and predict no time.

use super::body::Body;
use super::form::Offer;
use super::region::Region;
use super::usage::{Usage, bytes_written};

/// The numbers of pieces that are tried where each is spelled out.
const COUNTS: [i64; 16] = [2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64];

pub(super) struct Prices {
    /// For each byte that is written.
    pub byte: f64,
    /// For each byte of an operand that one more product reads whole.
    pub reread: f64,
    /// For each node that is run.
    pub node: f64,
    /// What a node takes of memory once it is loaded.
    pub node_bytes: u64,
    /// Pieces are concatenated, which holds the result twice. Otherwise each is copied into its place.
    pub joins_twice: bool,
}

/// The nodes that slice and join one piece.
const PLUMBING: f64 = 6.0;
/// The bytes that a core's caches are taken to hold, and the share of a write's price that they save.
const CACHE: f64 = (16 << 20) as f64;
const CACHED_SAVING: f64 = 0.5;

impl Prices {
    pub(super) fn work(&self, body: &Body) -> f64 {
        body.steps.iter().map(|step| step.multiply_adds + self.byte * bytes_written(body, step) + self.node).sum()
    }

    /// For that many pieces of at most that length, whose nodes stand `copies` times in the file.
    fn offer(&self, region: &Region, usage: &Usage, pieces: i64, length: i64, copies: i64) -> Offer {
        let count = region.count as f64;
        let halo = (region.halo[0] + region.halo[1]) as f64;
        let slab = ((length as f64 + halo).max(region.least as f64)).min(count);
        let again = ((pieces - 1) as f64 * halo / count).min((pieces - 1) as f64);
        let nodes = region.members.len() as f64 + PLUMBING;
        let joined = usage.sink as f64 * if self.joins_twice { 2.0 } else { 1.0 };
        let work = (usage.multiply_adds + self.byte * (usage.written + usage.sliced)) * again
            + self.byte * (usage.sliced + joined)
            + self.reread * usage.reread * (pieces - 1) as f64
            + self.node * (nodes * pieces as f64 - region.members.len() as f64);
        // What the whole region wrote to main memory, small pieces keep in the cache.
        let piece = usage.own as f64 * slab / count;
        let is_cached = piece <= CACHE && usage.own as f64 > 2.0 * CACHE;
        let work = if is_cached { (work - self.byte * usage.written * CACHED_SAVING).max(work / 3.0) } else { work };
        // While the last piece runs, all the others are there.
        let others =
            if self.joins_twice { usage.sink as f64 * (1.0 - length as f64 / count) } else { usage.sink as f64 };
        Offer {
            pieces,
            length,
            style: 0,
            copies,
            slices_copy: usage.slices_copy,
            beside: usage.held + others as u64,
            piece: piece as u64,
            join: if self.joins_twice { usage.passing + 2 * usage.sink } else { 0 },
            work,
            lasting: self.node_bytes * (nodes as u64 * copies as u64 - region.members.len() as u64),
        }
    }

    /// The offers in which each piece is spelled out.
    pub(super) fn unrolled(&self, region: &Region, usage: &Usage) -> Vec<Offer> {
        let length = |pieces: i64| (region.count + pieces - 1) / pieces;
        let mut counts: Vec<i64> = COUNTS.iter().map(|&pieces| pieces.min(region.count)).collect();
        counts.dedup_by_key(|pieces| length(*pieces));
        worthwhile(usage, counts.into_iter().map(|pieces| self.offer(region, usage, pieces, length(pieces), pieces)))
    }

    /// The offers in which the pieces are the trips of a loop.
    pub(super) fn looped(&self, region: &Region, usage: &Usage) -> Vec<Offer> {
        let lengths = (0..40).rev().flat_map(|power| [3 << power >> 1, 1 << power]);
        let mut lengths: Vec<i64> = lengths.filter(|&length| length < region.count).collect();
        lengths.dedup();
        let offer = |length: i64| self.offer(region, usage, (region.count + length - 1) / length, length, 1);
        worthwhile(usage, lengths.into_iter().map(offer))
    }
}

/// Of offers of ever smaller pieces, those up to the first whose piece hardly counts.
fn worthwhile(usage: &Usage, offers: impl Iterator<Item = Offer>) -> Vec<Offer> {
    let mut matters = true;
    offers
        .take_while(|offer| std::mem::replace(&mut matters, usage.is_forced || offer.piece > offer.beside / 32))
        .collect()
}
