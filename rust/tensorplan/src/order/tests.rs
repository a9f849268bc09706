//! The facts that callers rely on, and seeded runs of the fuzz checks.

use arbitrary::Unstructured;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::NodeFiltered;

use super::flow::{Network, SINK, SOURCE, Vertex};
use super::*;
use crate::{ErrorKind, seeded};

/// Each node is the bytes of its result, and the nodes that it reads. The last result is the output.
fn graph(nodes: &[(u64, &[u32])]) -> Problem {
    let mut problem = Problem { nodes: nodes.len(), ..Problem::default() };
    for (node, &(bytes, inputs)) in (0..).map(Rank).zip(nodes) {
        for &input in inputs {
            problem.edges.push((Rank(input), node));
            problem.buffers[BufferId(input)].readers.push(node);
        }
        let output = node.index() + 1 == nodes.len();
        problem
            .buffers
            .push(Buffer { bytes, least_bytes: bytes, producer: Some(node), output, ..Buffer::default() })
            .unwrap();
    }
    problem
}

fn run(problem: &Problem, policy: &Policy) -> Schedule {
    schedule(problem, policy, 1.0, &Watch::default()).unwrap()
}

/// Calls `check` on generated problems of so many nodes.
fn tangles(cases: u32, nodes: u32, check: impl Fn(Problem)) {
    seeded::run(cases, 16 * nodes as usize, |data| check(fuzz::problem(&mut Unstructured::new(data), nodes)));
}

#[test]
fn the_sorter_equals_a_naive_one() {
    seeded::run(3000, 64, fuzz::sorter);
}

#[test]
fn the_scheduler_agrees_with_brute_force() {
    seeded::run(500, 256, fuzz::scheduler);
}

#[test]
fn the_exact_methods_agree_with_each_other() {
    seeded::run(40, 2048, fuzz::proofs);
}

#[test]
fn a_graph_with_holes_in_its_indices_is_sorted() {
    let graph = DiGraph::<(), ()>::from_edges([(3, 1), (1, 0), (2, 0)]);
    let part = NodeFiltered::from_fn(&graph, |node: NodeIndex| node.index() != 2);
    assert_eq!(toposort(&part, |_| ()), Ok(vec![3.into(), 1.into(), 0.into()]));
}

#[test]
fn a_cycle_is_named_without_what_hangs_on_it() {
    let cycle = sort_edges(5, &[(4, 3), (3, 2), (2, 1), (1, 3), (1, 0)]).unwrap_err();
    assert_eq!(cycle.to_string(), "the graph has a cycle: 1 -> 3 -> 2 -> 1");
}

#[test]
fn each_policy_has_its_own_order() {
    let problem = graph(&[(1, &[]), (2, &[0]), (9, &[0]), (1, &[2]), (1, &[]), (1, &[1, 3, 4])]);
    assert_eq!(run(&problem, &Policy::File).order, [0, 1, 2, 3, 4, 5].map(Rank));
    assert_eq!(run(&problem, &Policy::DepthFirst).order, [0, 2, 3, 1, 4, 5].map(Rank));
    assert_eq!(run(&problem, &Policy::LargestFirst).order, [0, 4, 2, 1, 3, 5].map(Rank));
    assert_eq!(
        run(&problem, &Policy::Priority(vec![0.0, -1.0, -2.0, 7.0, -0.0, 0.0])).order,
        [0, 2, 1, 4, 3, 5].map(Rank)
    );
}

#[test]
fn wrong_calls_are_refused() {
    let problem = graph(&[(1, &[])]);
    let calls = [(Policy::Priority(vec![]), 1.0), (Policy::Priority(vec![f64::NAN]), 1.0)];
    for (policy, effort) in calls.into_iter().chain([-1.0, f64::NAN, f64::INFINITY].map(|e| (Policy::Memory, e))) {
        assert_eq!(schedule(&problem, &policy, effort, &Watch::default()).unwrap_err().kind(), ErrorKind::Usage);
    }
    assert_eq!("depth_first".parse(), Ok(Policy::DepthFirst));
    assert!("best".parse::<Policy>().unwrap_err().to_string().contains("memory, file, depth_first, largest_first"));
}

#[test]
fn a_result_overwrites_an_input_only_where_that_dies() {
    let mut problem = graph(&[(8, &[]), (8, &[0]), (1, &[0]), (1, &[1, 2])]);
    problem.buffers[BufferId(1)].donors.push(BufferId(0));
    assert_eq!(lifetimes(&problem, &problem.file_order()).reuses[BufferId(1)], None);
    let life = lifetimes(&problem, &run(&problem, &Policy::Memory).order);
    assert_eq!((life.reuses[BufferId(1)], life.live), (Some(BufferId(0)), vec![8, 9, 9, 10]));
    assert_eq!(life.spans.values(), [(0, 2), (2, 3), (1, 3), (3, 3)].map(|(first, last)| (Step(first), Step(last))));
}

#[test]
fn least_peak_first_runs_what_frees_memory_before_a_deeper_path() {
    let problem = graph(&[(8, &[]), (2, &[0]), (9, &[1]), (1, &[2]), (1, &[0]), (1, &[3, 4])]);
    for policy in [Policy::File, Policy::DepthFirst, Policy::LargestFirst] {
        assert!(fuzz::peak(&problem, &run(&problem, &policy).order) >= 18);
    }
    let quick = schedule(&problem, &Policy::Memory, 0.0, &Watch::default()).unwrap();
    assert_eq!(fuzz::peak(&problem, &quick.order), 12);
}

#[test]
fn the_search_proves_more_than_any_cut() {
    // Each tower's cut assumes that it goes first, and one of them cannot.
    let problem = graph(&[(10, &[]), (2, &[0]), (10, &[]), (2, &[2]), (1, &[1, 3])]);
    assert_eq!(run(&problem, &Policy::File).lower_bound, 12);
    assert_eq!(run(&problem, &Policy::Memory).lower_bound, 14);
}

#[test]
fn small_side_chains_do_not_keep_the_peak_from_being_proved() {
    // Each chain can run before, between or after the towers, which gives the plain search 2^40 states.
    let mut nodes = vec![(10_000, vec![]), (2000, vec![0]), (10_000, vec![]), (2000, vec![2]), (1000, vec![1, 3])];
    for last in (0..40).map(|chain| 4 + 3 * chain) {
        nodes.extend([(2, vec![]), (1, vec![last + 1]), (0, vec![last, last + 2])]);
    }
    let problem = graph(&nodes.iter().map(|(bytes, inputs)| (*bytes, &inputs[..])).collect::<Vec<_>>());
    let (dag, watch, order) = (Dag::new(&problem), Watch::default(), problem.file_order());
    let budget = &mut Budget::for_search(&dag, 0.01, &watch);
    budget.peak = 14_000;
    relax::prove_peak(&dag, &order, &lifetimes(&problem, &order), budget.peak / relax::SMALL, budget).unwrap();
    assert_eq!(budget.bound, 14_000);
}

#[test]
fn graphs_longer_than_a_window_get_valid_orders_and_bounds() {
    tangles(2, 4500, |problem| {
        let quick = schedule(&problem, &Policy::Memory, 0.0, &Watch::default()).unwrap();
        let best = schedule(&problem, &Policy::Memory, 0.1, &Watch::default()).unwrap();
        let peak = fuzz::peak(&problem, &best.order);
        assert!(quick.lower_bound.max(best.lower_bound) <= peak && peak <= lifetimes(&problem, &quick.order).peak());
    });
}

#[test]
fn every_layer_of_a_long_model_is_repaired() {
    let mut nodes = vec![(1, vec![])];
    for x in (0..2000).map(|layer| 5 * layer) {
        nodes.extend([(9, vec![x]), (9, vec![x]), (1, vec![x + 1]), (1, vec![x + 2]), (1, vec![x + 3, x + 4])]);
    }
    let problem = graph(&nodes.iter().map(|(bytes, inputs)| (*bytes, &inputs[..])).collect::<Vec<_>>());
    let best = run(&problem, &Policy::Memory);
    assert_eq!(
        (lifetimes(&problem, &problem.file_order()).peak(), lifetimes(&problem, &best.order).peak(), best.lower_bound),
        (19, 11, 11)
    );
}

#[test]
fn a_watch_stops_the_search() {
    tangles(1, 40_000, |problem| {
        let stopped = schedule(&problem, &Policy::Memory, 1.0, &Watch::new(|now| now.stage != "order"));
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Interrupted);
    });
}

#[test]
fn the_flow_equals_that_of_petgraph() {
    let (problem, watch) = (Problem::default(), Watch::default());
    seeded::run(300, 120, |arcs| {
        let (mut ours, mut theirs) = (Network::new(), DiGraph::<(), u64>::new());
        (2..12).for_each(|vertex| assert_eq!(ours.add_vertex(), Vertex(vertex)));
        (0..12).for_each(|vertex| assert_eq!(theirs.add_node(()).index(), vertex));
        for &[from, to, capacity] in arcs.as_chunks().0 {
            let (from, to) = (u32::from(from % 12), u32::from(to % 12));
            ours.add_arc(Vertex(from), Vertex(to), capacity.into());
            theirs.add_edge(from.into(), to.into(), capacity.into());
        }
        let expected = petgraph::algo::ford_fulkerson(&theirs, SOURCE.0.into(), SINK.0.into()).0;
        let budget = &mut Budget::for_bound(&Dag::new(&problem), 1.0, &watch);
        assert_eq!(ours.maximise(u64::MAX, budget), Ok((expected, true)));
    });
}
