//! Generated graphs, checked against references that share no code with the sorter or the scheduler.

use arbitrary::Unstructured;

use super::budget::Budget;
use super::dag::Dag;
use super::problem::{BufferId, Rank, steps_of};
use super::search::{self, Outcome};
use super::window::Window;
use super::{
    Buffer, Policy, Problem, Schedule, branch, greedy, lifetimes, lower_bound, memory, relax, schedule, toposort_edges,
};
use crate::error::Result;
use crate::table::Id;
use crate::watch::Watch;

fn below(input: &mut Unstructured, count: u32) -> u32 {
    input.int_in_range(0..=count - 1).unwrap_or(0)
}

/// The sorter equals a naive reference, and what it calls a cycle is one.
pub(crate) fn sorter(data: &[u8]) {
    let input = &mut Unstructured::new(data);
    let count = 1 + below(input, 12);
    let priorities: Vec<u32> = (0..count).map(|_| below(input, 3)).collect();
    let edges: Vec<_> = (0..below(input, count + 2)).map(|_| (below(input, count), below(input, count))).collect();
    let mut expected: Vec<u32> = Vec::new();
    loop {
        let step = |node: u32| expected.iter().position(|&other| other == node);
        let ready_at = |node: u32| {
            let mut inputs = edges.iter().filter(|edge| edge.1 == node);
            inputs.try_fold(0, |latest, edge| Some(latest.max(step(edge.0)? + 1)))
        };
        let waiting = (0..count).filter(|&node| step(node).is_none());
        match waiting.filter_map(|node| Some((priorities[node as usize], ready_at(node)?, node))).min() {
            Some((_, _, node)) => expected.push(node),
            None => break,
        }
    }
    match toposort_edges(count as usize, &edges, |node| priorities[node as usize]) {
        Ok(Err(cycle)) => {
            let mut links = cycle.members.iter().zip(cycle.members.iter().cycle().skip(1));
            assert!(links.all(|(&from, &to)| edges.contains(&(from, to))) && !cycle.members.is_empty());
            assert_eq!(cycle.members.first(), cycle.members.iter().min());
        }
        sorted => assert_eq!((sorted, expected.len()), (Ok(Ok(expected.clone())), count as usize)),
    }
}

/// A problem with views, ordering edges, scratch, several results per node and, at times, donors.
pub(super) fn problem(input: &mut Unstructured, nodes: u32) -> Problem {
    let sizes = 2 + below(input, 12);
    let in_place = below(input, 2) == 0;
    let reach = 2 + below(input, 12);
    let mut edges = Vec::new();
    let mut buffers: Vec<Buffer> = Vec::new();
    // Each is a node's result, and the buffer that holds it.
    let mut values: Vec<(Rank, BufferId)> = Vec::new();
    for node in Rank::first(nodes as usize) {
        let mut read = Vec::new();
        for _ in 0..[1, 1, 1, 2, 2, 3, 0][below(input, 7) as usize] {
            if let Some(&(from, id)) = values.iter().nth_back(below(input, reach) as usize) {
                edges.push((from, node));
                buffers[id.index()].readers.push(node);
                read.push(id);
            }
        }
        if node.0 > 0 && below(input, 10) == 0 {
            edges.push((Rank(node.0 - 1 - below(input, node.0.min(reach))), node));
        }
        let results = [1, 1, 1, 1, 1, 2, 0][below(input, 7) as usize];
        if results == 0 {
            values.extend(read.first().map(|&id| (node, id)));
        }
        for _ in 0..results {
            let size_of = |id: &BufferId| buffers[id.index()].bytes;
            let like = read.first().map(size_of).filter(|_| below(input, 3) == 0);
            let bytes = like.unwrap_or_else(|| u64::from(below(input, sizes)).pow(2));
            let donors = read.iter().filter(|id| in_place && size_of(id) == bytes).copied().collect();
            let output = below(input, 12) == 0;
            values.push((node, BufferId(buffers.len() as u32)));
            buffers.push(Buffer {
                bytes,
                least_bytes: bytes,
                producer: Some(node),
                output,
                donors,
                ..Buffer::default()
            });
        }
    }
    Problem { nodes: nodes as usize, edges, buffers: buffers.into_iter().collect() }
}

/// The bytes live while `node` runs after the nodes for which `done` holds.
fn step_bytes(problem: &Problem, done: impl Fn(Rank) -> bool, node: Rank) -> u64 {
    let mut bytes = 0;
    let mut taken = Vec::new();
    for buffer in problem.buffers.values() {
        if buffer.producer == Some(node) {
            let donor = buffer.donors.iter().find(|&&id| {
                let donor = &problem.buffers[id];
                !donor.output && !taken.contains(&id) && donor.readers.iter().all(|&other| other == node || done(other))
            });
            bytes += if donor.is_some() { 0 } else { buffer.bytes };
            taken.extend(donor);
        } else if buffer.producer.is_none_or(&done)
            && (buffer.output || !buffer.readers.iter().all(|&reader| done(reader)))
        {
            bytes += buffer.bytes;
        }
    }
    bytes
}

/// The lowest peak of any way to run the ranks `start..end` after those before them.
fn optimum(problem: &Problem, start: u32, end: u32) -> u64 {
    let mut peaks = vec![u64::MAX; 1 << (end - start)];
    peaks[0] = 0;
    for set in 0..peaks.len() {
        let done = |Rank(node)| node < start || (node < end && set >> (node - start) & 1 == 1);
        for node in (start..end).map(Rank).filter(|&node| !done(node)) {
            if peaks[set] < u64::MAX && problem.edges.iter().all(|&(from, to)| to != node || done(from)) {
                let next = set | 1 << (node.0 - start);
                peaks[next] = peaks[next].min(peaks[set].max(step_bytes(problem, done, node)));
            }
        }
    }
    peaks[peaks.len() - 1]
}

/// The bytes at each step of an order, which must be a permutation that respects every edge.
pub(super) fn profile(problem: &Problem, order: &[Rank]) -> Vec<u64> {
    let mut sorted = order.to_vec();
    sorted.sort_unstable();
    assert!(sorted == problem.file_order(), "{order:?} is not a permutation");
    let steps = steps_of(order);
    assert!(problem.edges.iter().all(|&(from, to)| steps[from] < steps[to]));
    let step = |&node: &Rank| step_bytes(problem, |other| steps[other] < steps[node], node);
    let live: Vec<u64> = order.iter().map(step).collect();
    assert_eq!(live, lifetimes(problem, order).live);
    live
}

pub(super) fn peak(problem: &Problem, order: &[Rank]) -> u64 {
    profile(problem, order).into_iter().max().unwrap_or(0)
}

/// Every policy gives a valid order, no bound is above the optimum, and each exact method reaches the optimum.
pub(crate) fn scheduler(data: &[u8]) {
    let input = &mut Unstructured::new(data);
    let nodes = below(input, 13);
    let problem = problem(input, nodes);
    let checked = check_policies(&problem, input).and_then(|()| check_exact_methods(&problem, input));
    assert_eq!(checked, Ok(()));
}

fn check_policies(problem: &Problem, input: &mut Unstructured) -> Result<()> {
    let watch = Watch::default();
    let file = problem.file_order();
    let least = optimum(problem, 0, problem.nodes as u32);
    let priority = Policy::Priority(file.iter().map(|_| f64::from(below(input, 5)) - 2.0).collect());
    for policy in [Policy::File, Policy::DepthFirst, Policy::LargestFirst, priority, Policy::Memory] {
        let Schedule { order, lower_bound: bound, .. } = schedule(problem, &policy, 0.0, &watch)?;
        profile(problem, &order);
        assert!(bound.max(lower_bound(problem, &order, 1.0)) <= least, "{policy:?} {problem:?}");
    }
    profile(problem, &greedy::least_peak_first(&Dag::new(problem)));

    let best = schedule(problem, &Policy::Memory, 1.0, &watch)?;
    assert_eq!([best.lower_bound, peak(problem, &best.order)], [least; 2], "{problem:?}");
    assert!(best.order == file || least < peak(problem, &file));
    assert!(best.alternatives.iter().all(|other| *other != best.order && peak(problem, other) == least));

    let mut smaller = problem.clone();
    for (_, buffer) in
        smaller.buffers.iter_mut().filter(|(_, buffer)| buffer.readers.is_empty() && buffer.donors.is_empty())
    {
        buffer.least_bytes /= 2;
    }
    let found = schedule(&smaller, &Policy::Memory, 1.0, &watch)?;
    smaller.buffers.iter_mut().for_each(|(_, buffer)| buffer.bytes = buffer.least_bytes);
    assert!(peak(problem, &found.order) == least && found.lower_bound <= optimum(&smaller, 0, smaller.nodes as u32));
    Ok(())
}

/// In `schedule`, whichever method ends first hides the other, so each is also checked alone.
fn check_exact_methods(problem: &Problem, input: &mut Unstructured) -> Result<()> {
    let watch = Watch::default();
    let dag = Dag::new(problem);
    let nodes = problem.nodes as u32;
    let file = problem.file_order();
    let least = optimum(problem, 0, nodes);
    let life = lifetimes(problem, &file);
    let budget = &mut Budget::for_search(&dag, 1.0, &watch);
    budget.peak = life.peak();
    relax::prove_peak(&dag, &file, &life, below(input, 40).into(), budget)?;
    assert!(budget.bound <= least, "{problem:?}");
    budget.bound = 0;
    branch::repair(&dag, file.clone(), budget, |order, budget| {
        budget.peak = peak(problem, &order);
        Ok(())
    })?;
    assert!(budget.bound <= least, "{problem:?}");
    assert!(budget.is_optimal() || dag.buffers().any(|buffer| !buffer.donors.is_empty()), "{problem:?}");
    if nodes == 0 {
        return Ok(());
    }

    let firm = memory::firm_boundaries(&dag);
    assert_eq!(firm.windows(2).map(|ends| optimum(problem, ends[0] as u32, ends[1] as u32)).max(), Some(least));
    let start = below(input, nodes);
    for (start, end) in [(0, nodes), (start, start + 1 + below(input, nodes - start))] {
        let range = start as usize..end as usize;
        let least = optimum(problem, start, end);
        let window = Window::new(&dag, &file, &steps_of(&file), &life, range.clone());
        for ceiling in [least, least.saturating_sub(1), least / 2] {
            match search::within(&window, ceiling, budget)? {
                Outcome::Found(found) => {
                    let mut order = file.clone();
                    order[range.clone()].copy_from_slice(&found);
                    assert!(
                        profile(problem, &order)[range.clone()].iter().all(|&bytes| bytes <= ceiling),
                        "{problem:?}"
                    );
                }
                Outcome::AtLeast(bytes) => assert!(ceiling < bytes && bytes <= least, "{range:?} {problem:?}"),
                Outcome::GaveUp => assert!(budget.is_spent()),
            }
        }
    }
    Ok(())
}

/// On graphs too large for brute force, the search agrees that nothing is below what `schedule` proves.
pub(crate) fn proofs(data: &[u8]) {
    let input = &mut Unstructured::new(data);
    let nodes = 13 + below(input, 120);
    assert_eq!(check_proof(&problem(input, nodes)), Ok(()));
}

fn check_proof(problem: &Problem) -> Result<()> {
    let watch = Watch::default();
    let dag = Dag::new(problem);
    let best = schedule(problem, &Policy::Memory, 0.05, &watch)?;
    let lowest = peak(problem, &best.order);
    assert!(best.lower_bound <= lowest, "{problem:?}");
    let file = problem.file_order();
    let window = Window::new(&dag, &file, &steps_of(&file), &lifetimes(problem, &file), 0..file.len());
    let within = |ceiling| search::within(&window, ceiling, &mut Budget::for_search(&dag, 0.01, &watch));
    assert!(!matches!(within(lowest)?, Outcome::AtLeast(_)), "{problem:?}");
    if let Some(ceiling) = best.lower_bound.checked_sub(1) {
        assert!(!matches!(within(ceiling)?, Outcome::Found(_)), "{problem:?}");
    }
    Ok(())
}
