//! Finds the few placement orders that are together near max live bytes at every sampled size, and between the samples.
//! Only the arena's size depends on the samples: each placement order is valid at any sizes.

use super::problem::Problem;
use super::restarts::Restarts;
use super::search::Outcome;
use super::shadows::{Shadows, WHOLE};
use super::{Options, PlacementOrder, items, pack};
use crate::error::Result;

const MOST_ORDERS: usize = 4;
/// Limits on the points between the samples: how many, and how many sizes are tried for them in all.
const MOST_BETWEEN: usize = 500;
const MOST_SIZES: usize = 1_000_000;
/// A point that is nearer than this to another adds nothing.
const NEAR: i32 = WHOLE / 400;
/// How far above max live bytes the search aims, in turn.
const TOLERANCES: [i32; 3] = [WHOLE / 200, WHOLE / 50, WHOLE / 12];
/// What one more placement order must save at the worst point, since each is compiled and saved with the plan.
const WORTHWHILE: i32 = WHOLE / 200;
/// The work at effort 1, for one group of points and for all groups at one tolerance.
const WORK_PER_GROUP: f64 = 8e6;
const WORK_PER_TOLERANCE: f64 = 1.5e8;

/// At least one placement order and at most four, of which the lowest is to be chosen at each size. Lifetimes are half-open,
/// and `samples` holds every buffer's aligned size at each of one or more points. The options are [`Options::in_plan`].
pub(crate) fn placement_orders(
    lifetimes: &[(u32, u32)],
    samples: &[Vec<u64>],
    options: &Options,
) -> Result<Vec<PlacementOrder>> {
    let mut points = samples.iter().map(|sizes| Point::new(lifetimes, sizes.clone())).collect::<Result<Vec<_>>>()?;
    add_points_between(lifetimes, &mut points)?;

    let mut tuner = Tuner {
        lifetimes,
        points: &points,
        options,
        found: Vec::new(),
        work: 0,
        budget: (WORK_PER_TOLERANCE * options.effort) as u64,
    };
    let everywhere: Vec<usize> = (0..points.len()).collect();
    for _ in 0..MOST_ORDERS {
        if let Some(point) = tuner.worst(&everywhere, 0, WHOLE + TOLERANCES[0]) {
            tuner.pack_at(point)?;
        }
    }
    for tolerance in TOLERANCES {
        let (chosen, worst) = tuner.choose();
        if worst <= WHOLE + tolerance && (chosen.len() == 1 || tolerance > TOLERANCES[0]) {
            break;
        }
        tuner.cover(everywhere.clone(), WHOLE + tolerance)?;
    }
    Ok(tuner.choose().0.into_iter().map(|index| tuner.found[index].placement_order.clone()).collect())
}

struct Point {
    /// None is 0, so that a packing at this point puts every two buffers that are live together in an order.
    sizes: Vec<u64>,
    max_live: u64,
    /// The sizes as shares of max live bytes.
    shares: Vec<i32>,
}

impl Point {
    fn new(lifetimes: &[(u32, u32)], mut sizes: Vec<u64>) -> Result<Self> {
        sizes.iter_mut().zip(lifetimes).for_each(|(size, life)| *size = if life.0 < life.1 { 1.max(*size) } else { 0 });
        let max_live = Problem::new(&items(lifetimes, &sizes), 1)?.max_live().max(1);
        let shares = sizes.iter().map(|&size| share(size, max_live)).collect();
        Ok(Self { sizes, max_live, shares })
    }

    /// How much each buffer's share differs. Sizes in the same proportions pack alike, however large.
    fn differences(&self, other: &Self) -> impl Iterator<Item = i32> {
        self.shares.iter().zip(&other.shares).map(|(a, b)| (a - b).abs())
    }
}

fn share(bytes: u64, max_live: u64) -> i32 {
    (bytes as f64 / max_live as f64 * f64::from(WHOLE)) as i32
}

/// Adds points on the way from each sample to each other, ever more finely. Most sizes are products of dims, so the
/// geometric mean of two points is a size that the model really has.
fn add_points_between(lifetimes: &[(u32, u32)], points: &mut Vec<Point>) -> Result<()> {
    let (samples, most) = (points.len(), points.len() + MOST_BETWEEN);
    let is_new =
        |point: &Point, known: &[Point]| known.iter().all(|other| point.differences(other).any(|by| by > NEAR));
    let distinct: Vec<usize> = (0..samples).filter(|&at| is_new(&points[at], &points[..at])).collect();
    let pairs = distinct.iter().enumerate().flat_map(|(at, &to)| distinct[..at].iter().map(move |&from| (from, to)));
    let trials = [4, 2, 6, 1, 3, 5, 7].into_iter().flat_map(|eighths| pairs.clone().map(move |pair| (pair, eighths)));
    for ((from, to), eighths) in trials.take((MOST_SIZES / lifetimes.len().max(1)).min(4 * MOST_BETWEEN)) {
        let between = |(&from, &to): (&u64, &u64)| {
            // Square roots, unlike powers, round alike on every machine.
            let step = (to.max(1) as f64 / from.max(1) as f64).sqrt().sqrt().sqrt();
            (0..eighths).fold(from as f64, |size, _| size * step).round() as u64
        };
        let point = Point::new(lifetimes, points[from].sizes.iter().zip(&points[to].sizes).map(between).collect())?;
        if is_new(&point, points) {
            points.push(point);
        }
        if points.len() == most {
            break;
        }
    }
    Ok(())
}

struct Found {
    placement_order: PlacementOrder,
    /// Its height at each point, as a share of max live bytes.
    heights: Vec<i32>,
}

struct Tuner<'a> {
    lifetimes: &'a [(u32, u32)],
    points: &'a [Point],
    options: &'a Options,
    found: Vec<Found>,
    work: u64,
    budget: u64,
}

impl Tuner<'_> {
    /// The placement order that has the buffers in the order of these offsets.
    fn assess(&self, offsets: &[u64]) -> Found {
        let placement_order = PlacementOrder::from_offsets(self.lifetimes, offsets);
        let height =
            |point: &Point| placement_order.height(&point.sizes).map_or(i32::MAX, |bytes| share(bytes, point.max_live));
        Found { heights: self.points.iter().map(height).collect(), placement_order }
    }

    /// Of these points, the one where the placement orders from number `first` on do worst, if that is above `limit`.
    fn worst(&self, points: &[usize], first: usize, limit: i32) -> Option<usize> {
        let height = |point: usize| self.found[first..].iter().map(|found| found.heights[point]).min();
        let heights =
            points.iter().map(|&point| (height(point).unwrap_or(i32::MAX), self.points[point].max_live, point));
        heights.max().filter(|worst| worst.0 > limit).map(|worst| worst.2)
    }

    /// Packs for one point alone, which always gives a placement order.
    fn pack_at(&mut self, point: usize) -> Result<()> {
        let packing = pack(&items(self.lifetimes, &self.points[point].sizes), self.options)?;
        self.found.push(self.assess(&packing.offsets));
        Ok(())
    }

    /// Looks for a few placement orders that keep all points within `limit`. Each is for the nearest neighbours of the worst
    /// point so far, as many as the search can satisfy at once.
    fn cover(&mut self, mut open: Vec<usize>, limit: i32) -> Result<()> {
        let first = self.found.len();
        self.work = 0;
        for _ in 0..MOST_ORDERS {
            let Some(centre) = self.worst(&open, first, limit) else { break };
            open.sort_by_cached_key(|&point| {
                (point != centre, self.points[point].differences(&self.points[centre]).max())
            });
            let mut count = open.len();
            while count > 0
                && let Some(farthest) = self.satisfy(&open[..count], limit)?
            {
                count = (farthest + 1) * 3 / 5;
            }
            let Some(found) = self.found.last().filter(|_| count > 0) else { break };
            open.drain(..count);
            open.retain(|&point| found.heights[point] > limit);
        }
        Ok(())
    }

    /// Looks for one placement order for the whole group. Most points ask for nothing that a few others do not, so the search
    /// only hears of those that an earlier answer failed. If it finds none, gives the last position of such a point.
    fn satisfy(&mut self, group: &[usize], limit: i32) -> Result<Option<usize>> {
        let stop = self.work.saturating_add((WORK_PER_GROUP * self.options.effort) as u64).min(self.budget);
        let mut heeded = vec![group[0]];
        while let Some(offsets) = self.search(&heeded, limit, stop.saturating_sub(self.work))? {
            let found = self.assess(&offsets);
            self.work += (self.points.len() * offsets.len()) as u64;
            // Shares are rounded down, so a point that was heeded may still be a hair above the limit.
            let failed = group.iter().filter(|&point| found.heights[*point] > limit && !heeded.contains(point));
            let Some(&worst) = failed.max_by_key(|&&point| found.heights[point]) else {
                self.found.push(found);
                return Ok(None);
            };
            heeded.push(worst);
        }
        Ok(group.iter().rposition(|point| heeded.contains(point)))
    }

    /// Packs at the group's first point, refusing whatever passes the limit at another.
    fn search(&mut self, group: &[usize], limit: i32, allowed: u64) -> Result<Option<Vec<u64>>> {
        let centre = &self.points[group[0]];
        let problem = Problem::new(&items(self.lifetimes, &centre.sizes), 1)?;
        if problem.area() >= allowed {
            return Ok(None);
        }
        let shares: Vec<&[i32]> = group.iter().map(|&point| &self.points[point].shares[..]).collect();
        let mut restarts = Restarts::new(&problem, Some(Shadows::new(&problem, &shares, limit)));
        let capacity = centre.max_live + centre.max_live / (WHOLE / (limit - WHOLE)) as u64;
        let worst = self.found.iter().map(|found| found.heights[group[0]]).min().unwrap_or(WHOLE);
        let best = (centre.max_live as f64 * f64::from(worst) / f64::from(WHOLE)) as u64;
        let report = |work| {
            self.options.watch.report("pack", (self.work + work) as f64 / self.budget as f64, best, centre.max_live)
        };
        let (mut outcome, mut run) = (Outcome::Stuck, 0);
        while matches!(outcome, Outcome::Stuck) {
            outcome = restarts.run(run, capacity.min(super::MAX_BYTES), allowed, report)?;
            run += 1;
        }
        self.work += restarts.work();
        Ok(matches!(outcome, Outcome::Packed).then(|| problem.by_item(restarts.offsets(), self.lifetimes.len())))
    }

    /// The best few of those found, and their height at the worst point.
    fn choose(&self) -> (Vec<usize>, i32) {
        let members = |set: u32| (0..self.found.len()).filter(move |index| set >> index & 1 == 1);
        let sets = (1u32..1 << self.found.len()).filter(|set| set.count_ones() as usize <= MOST_ORDERS);
        let scored = sets.map(|set| {
            let heights = (0..self.points.len()).filter_map(|at| members(set).map(|i| self.found[i].heights[at]).min());
            let (worst, total) =
                heights.fold((0, 0), |(worst, total), height| (height.max(worst), total + i64::from(height)));
            (i64::from(worst) + i64::from(WORTHWHILE) * i64::from(set.count_ones()), total, set, worst)
        });
        scored.min().map_or((Vec::new(), i32::MAX), |(_, _, set, worst)| (members(set).collect(), worst))
    }
}
