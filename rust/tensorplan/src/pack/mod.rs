//! Lifetimes and sizes in, offsets out. This layer knows no graphs.
//! Every answer is a valid packing, and only a finished search or max live bytes ever raises the lower bound.

#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzz;
mod greedy;
mod mixed;
mod placement_order;
mod problem;
mod restarts;
mod search;
mod shadows;
mod skyline;
mod solve;
mod table;
#[cfg(test)]
mod tests;
mod tune;

pub(crate) use mixed::pack_aligned;
pub(crate) use placement_order::PlacementOrder;
pub use table::{read_csv, write_csv, write_packed_csv};
pub(crate) use tune::placement_orders;

use crate::error::{Result, ensure};
use crate::watch::{Watch, check_effort};
use problem::{MAX_BYTES, Problem};

/// A buffer that needs `size` bytes from step `lower` up to, but not including, step `upper`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Item {
    /// The first step at which it is live.
    pub lower: i64,
    /// The first step at which it is no longer live.
    pub upper: i64,
    /// Its bytes.
    pub size: u64,
}

impl Item {
    /// A buffer with no bytes or no steps takes no room, and gets offset 0.
    pub fn new(lower: i64, upper: i64, size: u64) -> Self {
        Self { lower, upper, size }
    }
}

fn items(lifetimes: &[(u32, u32)], sizes: &[u64]) -> Vec<Item> {
    lifetimes.iter().zip(sizes).map(|(life, &size)| Item::new(life.0.into(), life.1.into(), size)).collect()
}

/// The highest end of some buffers, saturating.
pub(crate) fn height(offsets: &[u64], sizes: &[u64]) -> u64 {
    offsets.iter().zip(sizes).map(|(offset, size)| offset.saturating_add(*size)).max().unwrap_or(0)
}

/// What [`pack`] looks for, and how hard.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Stop at the first packing that is no higher than this. Without it, look for the lowest.
    pub capacity: Option<u64>,
    /// Every offset is a multiple of this. The default is 1.
    pub alignment: u64,
    /// Scales the work budget. The default is 1, and 0 is greedy best fit by size with no search.
    pub effort: f64,
    /// Hears of progress, and can stop the search.
    pub watch: Watch,
    /// Packing is one step of making a plan, and gets a much smaller budget than when it is the whole job.
    in_plan: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { capacity: None, alignment: 1, effort: 1.0, watch: Watch::default(), in_plan: false }
    }
}

impl Options {
    pub(crate) fn in_plan(effort: f64, watch: &Watch) -> Self {
        Self { effort, watch: watch.clone(), in_plan: true, ..Self::default() }
    }
}

/// What is known about a [`Packing`]. The first three answer a capacity, and the last two the lack of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// The height is within the capacity.
    Fits,
    /// It is proved that no packing is within the capacity.
    Impossible,
    /// The budget was spent with neither a packing within the capacity nor a proof that there is none.
    Unknown,
    /// It is proved that no packing is lower.
    Optimal,
    /// The budget was spent, and a lower packing may exist.
    Feasible,
}

impl Status {
    /// The name in lower case, as Python and JSON have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fits => "fits",
            Self::Impossible => "impossible",
            Self::Unknown => "unknown",
            Self::Optimal => "optimal",
            Self::Feasible => "feasible",
        }
    }
}

/// The lowest packing found. Whatever the status, buffers that are live together share no byte.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Packing {
    /// How the height compares with the capacity, or with the lowest possible.
    pub status: Status,
    /// Where each item starts, in the order given.
    pub offsets: Vec<u64>,
    /// The end of the highest buffer.
    pub height: u64,
    /// What no packing can be below: max live bytes, or more where the search proved it.
    pub lower_bound: u64,
}

/// Gives each item an offset such that items which are live together share no byte.
///
/// ```
/// use tensorplan::pack::{Item, Options, Status, pack};
///
/// let items = [Item::new(0, 2, 64), Item::new(1, 3, 32), Item::new(2, 4, 64)];
/// let packing = pack(&items, &Options::default())?;
/// assert_eq!((packing.status, packing.height), (Status::Optimal, 96));
/// # Ok::<(), tensorplan::Error>(())
/// ```
///
/// # Errors
/// `Usage` for a lifetime that ends before it starts or an option out of range, `Overflow` when the height would
/// pass `i64::MAX`, and `Interrupted` when the watch says so.
pub fn pack(items: &[Item], options: &Options) -> Result<Packing> {
    ensure!(options.alignment > 0, Usage, "alignment must be at least 1");
    check_effort(options.effort)?;
    let problem = Problem::new(items, options.alignment)?;
    let solve::Solution { offsets: found, height, lower_bound } = solve::solve(&problem, options)?;
    ensure!(height <= MAX_BYTES, Overflow, "the packed buffers take more than {MAX_BYTES} bytes");
    let offsets = problem.by_item(&found, items.len());
    let status = match options.capacity {
        Some(capacity) if height <= capacity => Status::Fits,
        Some(capacity) if lower_bound > capacity => Status::Impossible,
        Some(_) => Status::Unknown,
        None if height == lower_bound => Status::Optimal,
        None => Status::Feasible,
    };
    Ok(Packing { status, offsets, height, lower_bound })
}
