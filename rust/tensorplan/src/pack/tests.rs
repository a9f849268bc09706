use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::fuzz::checked_height;
use super::*;
use crate::{ErrorKind, seeded};

fn items(rows: &[(i64, i64, u64)]) -> Vec<Item> {
    rows.iter().map(|&(lower, upper, size)| Item::new(lower, upper, size)).collect()
}

fn check(items: &[Item], options: &Options, expected: (Status, u64, u64)) {
    let packing = pack(items, options).unwrap();
    assert_eq!(checked_height(items, &packing.offsets), packing.height);
    assert_eq!((packing.status, packing.height, packing.lower_bound), expected);
}

fn within(capacity: u64, effort: f64) -> Options {
    Options { capacity: Some(capacity), effort, ..Options::default() }
}

/// At most 4 bytes are live, yet they need 5.
const GAP: [(i64, i64, u64); 8] =
    [(0, 1, 2), (0, 2, 2), (1, 3, 1), (1, 4, 1), (2, 3, 1), (2, 4, 1), (3, 5, 2), (4, 5, 2)];

#[test]
fn small_problems_match_brute_force() {
    seeded::run(1500, 80, fuzz::packing);
}

#[test]
fn what_was_cut_from_an_arena_is_never_impossible() {
    seeded::run(100, 800, fuzz::planted);
}

#[test]
fn no_settled_packing_is_pruned() {
    seeded::run(500, 90, fuzz::pruning);
}

#[test]
fn placement_orders_hold_at_any_size() {
    seeded::run(200, 100, fuzz::placement_order);
}

#[test]
fn any_text_is_read_or_refused() {
    let pieces: [&[u8]; 8] = [b"a,0,1,2", b"\n", b"\r\n", b",", b"\"", b"7", b" ", b"\xff"];
    for length in 0..8 {
        seeded::run(250, length, |data| {
            fuzz::csv(&data.iter().flat_map(|byte| pieces[usize::from(byte % 8)]).copied().collect::<Vec<_>>());
        });
    }
}

#[test]
fn impossible_needs_a_proof() {
    check(&items(&GAP), &within(5, 1.0), (Status::Fits, 5, 4));
    check(&items(&GAP), &within(4, 1.0), (Status::Impossible, 5, 5));
    check(&items(&GAP), &within(4, 0.0), (Status::Unknown, 5, 4));
    check(&items(&GAP), &within(3, 0.0), (Status::Impossible, 5, 4));
    check(&items(&GAP), &Options::default(), (Status::Optimal, 5, 5));
}

#[test]
fn the_top_buffer_needs_no_padding() {
    let options = Options { alignment: 64, ..Options::default() };
    check(&items(&[(0, 1, 65), (0, 1, 64)]), &options, (Status::Optimal, 129, 129));
}

#[test]
fn extremes_are_packed_or_refused() {
    let most = MAX_BYTES;
    check(&[], &within(0, 1.0), (Status::Fits, 0, 0));
    check(&items(&[(3, 3, u64::MAX), (0, 9, 0)]), &Options::default(), (Status::Optimal, 0, 0));
    check(&items(&[(i64::MIN, 0, most), (0, i64::MAX, most)]), &within(u64::MAX, 1.0), (Status::Fits, most, most));
    let scaled = |by: u64| items(&GAP.map(|(lower, upper, size)| (lower, upper, size * by)));
    check(&scaled(most / 5), &Options::default(), (Status::Optimal, most / 5 * 5, most / 5 * 5));
    let kind = |items: &[Item]| pack(items, &Options::default()).unwrap_err().kind();
    assert_eq!(kind(&scaled(most / 4)), ErrorKind::Overflow);
    assert_eq!(kind(&items(&[(0, 2, most), (1, 3, 1)])), ErrorKind::Overflow);
    assert_eq!(kind(&items(&[(2, 1, 1)])), ErrorKind::Usage);
}

#[test]
fn a_watch_stops_the_search() {
    let hard: Vec<_> =
        (0..5000).map(|at| Item::new(at, at + 1 + at * at % 61, 1 + (at * 7919 % 1009) as u64)).collect();
    let calls = Arc::new(AtomicU32::new(0));
    let counted = Arc::clone(&calls);
    let watch = Watch::new(move |_| counted.fetch_add(1, Ordering::Relaxed) < 1);
    assert_eq!(
        pack(&hard, &Options { watch, ..Options::default() }).err().map(|error| error.kind()),
        Some(ErrorKind::Interrupted)
    );
    assert_eq!(calls.load(Ordering::Relaxed), 2);
}

#[test]
fn a_placement_order_lists_only_what_a_buffer_rests_on() {
    let placement_order = PlacementOrder::from_ranking(&[(0, 4), (0, 2), (2, 3), (0, 4), (1, 1)], vec![0, 1, 2, 3, 4]);
    assert_eq!(placement_order.below, [vec![], vec![0], vec![0], vec![2, 1], vec![]]);
    assert_eq!(placement_order.offsets(&[1, 2, 5, 1, 9], |_| 1).unwrap(), [0, 1, 1, 6, 0]);
    assert_eq!(placement_order.height(&[u64::MAX, 1, 0, 0, 0]).unwrap_err().kind(), ErrorKind::Overflow);
}

#[test]
fn placement_orders_stay_near_max_live_where_sizes_cross_over() {
    // Attention layers: first step, end, and bytes per token and per pair of tokens.
    let layer = [(0, 9, 64, 0), (1, 5, 64, 0), (2, 5, 64, 0), (3, 7, 64, 0), (4, 6, 0, 1), (5, 7, 0, 1), (6, 8, 64, 0)];
    let layer =
        layer.into_iter().chain([(7, 9, 64, 0), (8, 13, 64, 0), (9, 11, 256, 0), (10, 12, 256, 0), (11, 13, 64, 0)]);
    let buffers: Vec<_> =
        (0..3).flat_map(|at| layer.clone().map(move |b| (b.0 + 12 * at, b.1 + 12 * at, b.2, b.3))).collect();
    let lifetimes: Vec<_> = buffers.iter().map(|buffer| (buffer.0, buffer.1)).collect();
    let sizes = |length: u64| buffers.iter().map(|buffer| (buffer.2 + buffer.3 * length) * length).collect::<Vec<_>>();
    let found =
        placement_orders(&lifetimes, &[1, 8, 64, 512, 4096].map(sizes), &Options::in_plan(1.0, &Watch::default()))
            .unwrap();
    for length in (1..4096).step_by(13) {
        let sizes = sizes(length);
        let items = super::items(&lifetimes, &sizes);
        let height = found
            .iter()
            .map(|placement_order| checked_height(&items, &placement_order.offsets(&sizes, |_| 1).unwrap()))
            .min();
        let max_live = Problem::new(&items, 1).unwrap().max_live();
        assert!(height.unwrap() * 100 <= max_live * 103, "{height:?} against {max_live} at {length}");
    }
}
