//! Small random problems, and what must hold of the answers, checked by brute force.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a violated property is reported by a panic")]

use arbitrary::Unstructured;

use super::problem::Problem;
use super::restarts::{ROUND, Restarts};
use super::search::{Outcome, Search, Tactic};
use super::{Item, Options, PlacementOrder, Status, pack, placement_orders, read_csv, write_csv};
use crate::watch::Watch;

fn conflict(a: &Item, b: &Item) -> bool {
    a.lower.max(b.lower) < a.upper.min(b.upper) && a.size > 0 && b.size > 0
}

/// Panics if two items share a byte, and gives the height.
pub(super) fn checked_height(items: &[Item], offsets: &[u64]) -> u64 {
    assert_eq!(items.len(), offsets.len());
    for (i, (a, &at)) in items.iter().zip(offsets).enumerate() {
        for (b, &other) in items[..i].iter().zip(offsets) {
            assert!(!conflict(a, b) || at + a.size <= other || other + b.size <= at, "{items:?} at {offsets:?}");
        }
    }
    items
        .iter()
        .zip(offsets)
        .filter(|(item, _)| conflict(item, item))
        .map(|(item, at)| at + item.size)
        .max()
        .unwrap_or(0)
}

fn is_free(item: &Item, at: u64, others: &[Item], offsets: &[u64]) -> bool {
    let mut placed = others.iter().zip(offsets);
    placed.all(|(other, &from)| !conflict(item, other) || at + item.size <= from || from + other.size <= at)
}

/// Whether the items fit, by trying every offset of each.
fn fits(items: &[Item], alignment: u64, capacity: u64, offsets: &mut Vec<u64>) -> bool {
    let Some(item) = items.get(offsets.len()) else { return true };
    (0..=capacity).step_by(alignment as usize).filter(|at| at + item.size <= capacity).any(|at| {
        let free = is_free(item, at, items, offsets);
        offsets.push(at);
        let found = free && fits(items, alignment, capacity, offsets);
        offsets.pop();
        found
    })
}

/// Random lifetimes nearly always pack at max live bytes. These keep the load level, and often do not.
fn level_items(input: &mut Unstructured<'_>) -> Vec<Item> {
    let mut number = |from: u64, to: u64| input.int_in_range(from..=to).unwrap_or(from);
    let (load, count) = (number(3, 8), number(1, 12) as usize);
    let (mut items, mut live, mut free, mut now) = (Vec::new(), Vec::new(), load, 0);
    while items.len() < count {
        while free > 0 && items.len() < count {
            let size = number(1, load.div_ceil(2)).min(free);
            live.push(items.len());
            items.push(Item::new(now, 100, size));
            free -= size;
        }
        now += 1;
        for _ in 0..number(1, 2).min(live.len() as u64) {
            let ended = &mut items[live.remove(number(0, live.len() as u64 - 1).min(number(0, 3)) as usize)];
            ended.upper = now;
            free += ended.size;
        }
    }
    items
}

fn loose_items(input: &mut Unstructured<'_>, most: i64) -> Vec<Item> {
    let mut number = |to: i64| input.int_in_range(0..=to).unwrap_or(0);
    let item = |_| (number(most), number(4), number(4));
    let drawn: Vec<_> = (0..most).map(item).collect();
    drawn.into_iter().map(|(lower, length, size)| Item::new(lower, lower + length, size as u64)).collect()
}

/// The packer, and every kind of run on its own, agree with brute force.
pub(crate) fn packing(data: &[u8]) {
    let mut input = Unstructured::new(data);
    let [kind, alignment] = input.arbitrary::<[u8; 2]>().unwrap_or_default();
    let items = if kind % 4 == 0 { loose_items(&mut input, 7) } else { level_items(&mut input) };
    let alignment = [1, 1, 1, 1, 2, 3][usize::from(alignment % 6)];
    let solid: Vec<_> = items.iter().copied().filter(|item| conflict(item, item)).collect();
    let lowest = (0..).find(|&capacity| fits(&solid, alignment, capacity, &mut Vec::new())).unwrap();

    let answer = |capacity, effort| {
        let packing = pack(&items, &Options { capacity, alignment, effort, ..Options::default() }).unwrap();
        assert_eq!(checked_height(&items, &packing.offsets), packing.height);
        assert!(packing.offsets.iter().all(|offset| offset % alignment == 0));
        assert!((packing.lower_bound..=packing.height).contains(&lowest), "{items:?}: {packing:?}");
        packing.status
    };
    answer(None, 0.0);
    assert_eq!(answer(None, 1.0), Status::Optimal, "{items:?}");
    assert_eq!(answer(Some(lowest), 1.0), Status::Fits, "{items:?}");
    assert!(lowest == 0 || answer(Some(lowest - 1), 1.0) == Status::Impossible, "{items:?}");

    // Greedy packing settles most small problems before the search has seen them.
    let problem = Problem::new(&items, alignment).unwrap();
    checked_height(&items, &problem.by_item(&super::greedy::best_fit_by_time(&problem), items.len()));
    (problem.max_live()..=lowest + 1).for_each(|capacity| check_runs(&items, &problem, capacity, capacity >= lowest));
}

/// Each kind of run gives a valid packing, or gives up, or says that there is none only if that is so.
fn check_runs(items: &[Item], problem: &Problem, capacity: u64, possible: bool) {
    let mut restarts = Restarts::new(problem, None);
    for run in 0..2 * ROUND {
        match restarts.run(run, capacity, u64::MAX, |_| Ok(())).unwrap() {
            Outcome::Packed => {
                assert!(checked_height(items, &problem.by_item(restarts.offsets(), items.len())) <= capacity)
            }
            Outcome::Impossible => assert!(!possible, "{items:?} fit in {capacity}"),
            Outcome::Stuck | Outcome::Paused => {}
        }
    }
}

/// Problems too large for brute force, cut from an arena that is nearly full, are never called impossible.
pub(crate) fn planted(data: &[u8]) {
    let mut input = Unstructured::new(data);
    let mut number = |to: usize| input.int_in_range(1..=to).unwrap_or(1);
    let (capacity, steps, holes) = (4 + number(24), number(24) as i64, number(2) == 1);
    // Per byte, the step at which it is free again.
    let (mut free_at, mut items) = (vec![0; capacity], Vec::new());
    for now in 0..steps {
        for offset in 0..capacity {
            let room = free_at[offset..].iter().take_while(|&&step| step <= now).count();
            if room > 0 && !(holes && number(5) == 1) {
                let (size, upper) = (number(9).min(room), now + number(5) as i64);
                free_at[offset..][..size].fill(upper);
                items.push(Item::new(now, upper, size as u64));
            }
        }
    }
    check_runs(&items, &Problem::new(&items, 1).unwrap(), capacity as u64, true);
}

/// No rule prunes a packing in which no buffer can sink. Most problems have so many packings that a rule which prunes
/// too much would never change an answer.
pub(crate) fn pruning(data: &[u8]) {
    let items = loose_items(&mut Unstructured::new(data), 30);
    let items: Vec<_> = items
        .iter()
        .map(|item| Item::new(item.lower / 2, item.lower / 2 + item.upper - item.lower, item.size))
        .collect();
    let mut offsets: Vec<u64> = Vec::new();
    for item in &items {
        offsets.extend((0..).find(|&at| is_free(item, at, &items, &offsets)));
    }
    let (height, problem) = (checked_height(&items, &offsets), Problem::new(&items, 1).unwrap());
    let offsets: Vec<_> = problem.blocks.iter().map(|block| offsets[block.item.index()]).collect();
    let mut search = Search::new(&problem, None);
    for tactic in [Tactic::Ranked, Tactic::Fewest, Tactic::Tightest] {
        search.restart(height, height, tactic, offsets.iter().map(|&offset| offset as u32).collect());
        assert!(search.can_reach(&offsets), "{items:?}");
    }
}

/// A placement order keeps buffers apart at sizes that it was not made for, and is the same when rebuilt from its ranking.
pub(crate) fn placement_order(data: &[u8]) {
    let mut input = Unstructured::new(data);
    let mut items = loose_items(&mut input, 12);
    let lifetimes: Vec<_> = items.iter().map(|item| (item.lower as u32, item.upper as u32)).collect();
    let count = input.int_in_range(1..=3).unwrap_or(1);
    let mut sizes = || (0..lifetimes.len()).map(|_| input.int_in_range(0..=9u8).unwrap_or(1).into()).collect();
    let (unseen, samples): (Vec<u64>, Vec<Vec<u64>>) = (sizes(), (0..count).map(|_| sizes()).collect());
    items.iter_mut().zip(&unseen).for_each(|(item, &size)| item.size = size);

    let found = placement_orders(&lifetimes, &samples, &Options::in_plan(0.002, &Watch::default())).unwrap();
    assert!((1..=4).contains(&found.len()));
    for placement_order in found {
        checked_height(&items, &placement_order.offsets(&unseen, |_| 1).unwrap());
        assert_eq!(PlacementOrder::from_ranking(&lifetimes, placement_order.ranking.clone()), placement_order);
    }
}

/// Any bytes are read or refused with a line, and what is read survives being written.
pub(crate) fn csv(data: &[u8]) {
    for text in [data.to_vec(), [b"id,lower,upper,size\n", data].concat()] {
        match read_csv(&text) {
            Ok(read) => assert_eq!(read_csv(write_csv(&read.0, &read.1).as_bytes()).unwrap(), read),
            Err(error) => assert!(error.to_string().starts_with("line "), "{error}"),
        }
    }
}
