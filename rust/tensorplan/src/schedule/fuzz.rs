//! Generated graphs, held to the verifier and to brute force. The verifier in turn is held to a run on real bytes.
#![allow(clippy::unwrap_used, reason = "a panic is how a check reports")]

use arbitrary::Unstructured;

use super::{Buffer, Graph, Node, Options, Schedule, schedule, verify};
use crate::ErrorKind;
use crate::order::Policy;

fn below(input: &mut Unstructured, count: usize) -> usize {
    input.choose_index(count).unwrap_or(0)
}

/// A well-formed graph whose nodes are listed in a valid order.
pub(super) fn graph(input: &mut Unstructured, nodes: usize) -> Graph {
    let banks = [1, 1, 2, 3][below(input, 4)];
    let alignments = [1, 1, 4][below(input, 3)];
    let sizes = 2 + below(input, 6);
    let mut graph = Graph::default();
    let add = |graph: &mut Graph, input: &mut Unstructured| {
        let size = below(input, sizes).pow(2) as u64;
        graph.buffers.push(Buffer { size, alignment: 1 << below(input, alignments), bank: below(input, banks) as u32 });
        graph.buffers.len() as u32 - 1
    };
    graph.inputs = (0..below(input, 3)).map(|_| add(&mut graph, input)).collect();
    graph.persistent = (0..below(input, 4) / 2).map(|_| add(&mut graph, input)).collect();
    let mut readable = [&graph.persistent[..], &graph.inputs[..]].concat();
    for index in 0..nodes {
        let mut node = Node::default();
        for _ in 0..[1, 1, 2, 2, 3, 0][below(input, 6)] {
            node.reads.extend(readable.iter().nth_back(below(input, readable.len().min(8))));
        }
        for _ in 0..[1, 1, 1, 1, 2, 0][below(input, 6)] {
            let result = add(&mut graph, input);
            for &read in node.reads.iter().filter(|_| below(input, 3) == 1).collect::<Vec<_>>() {
                node.overwrites.push((result, read));
                if below(input, 4) > 0 {
                    graph.buffers[result as usize] = graph.buffers[read as usize];
                }
            }
            node.writes.push(result);
            readable.push(result);
        }
        match below(input, 12) {
            1 => node.scratch.push(add(&mut graph, input)),
            2 if index > 0 => node.after.push(below(input, index) as u32),
            3 | 4 => node.writes.extend(graph.persistent.first()),
            5 => drop(add(&mut graph, input)),
            _ => {}
        }
        graph.nodes.push(node);
    }
    graph.outputs = readable.into_iter().filter(|_| below(input, 8) == 1).collect();
    graph
}

fn uses(node: &Node, buffer: u32) -> bool {
    node.reads.contains(&buffer) || node.writes.contains(&buffer) || node.scratch.contains(&buffer)
}

fn must_precede(graph: &Graph, first: usize, second: usize) -> bool {
    let [one, other] = [first, second].map(|node| &graph.nodes[node]);
    let clash = |buffer: &u32| {
        let written = one.writes.contains(buffer) || other.writes.contains(buffer);
        first < second && written && uses(one, *buffer) && uses(other, *buffer)
    };
    let feeds = |buffer: &u32| other.reads.contains(buffer) && !graph.persistent.contains(buffer);
    other.after.contains(&(first as u32)) || one.writes.iter().any(feeds) || graph.persistent.iter().any(clash)
}

/// Whether a buffer is still wanted once the nodes for which `done` holds have run.
fn is_wanted(graph: &Graph, buffer: u32, done: impl Fn(usize) -> bool) -> bool {
    let is_read = graph.nodes.iter().enumerate().any(|(index, node)| !done(index) && node.reads.contains(&buffer));
    is_read || graph.outputs.contains(&buffer) || graph.persistent.contains(&buffer)
}

/// The lowest peak of one bank in any order, by trying every set of finished nodes.
fn optimum(graph: &Graph, bank: u32) -> u64 {
    let bytes = |buffer: u32| {
        let Buffer { size, alignment, bank: own } = graph.buffers[buffer as usize];
        if own == bank { size.next_multiple_of(alignment) } else { 0 }
    };
    let count = graph.nodes.len();
    let given = || graph.inputs.iter().chain(&graph.persistent);
    let mut peaks = vec![u64::MAX; 1 << count];
    peaks[0] = given().map(|&buffer| bytes(buffer)).sum();
    for set in 0..peaks.len() {
        let done = |node: usize| set >> node & 1 == 1;
        if peaks[set] == u64::MAX {
            continue;
        }
        let results = |node: usize| graph.nodes[node].writes.iter().filter(|buffer| !graph.persistent.contains(buffer));
        let made = given().chain((0..count).filter(|&node| done(node)).flat_map(results));
        let live: u64 = made.filter(|&&buffer| is_wanted(graph, buffer, done)).map(|&buffer| bytes(buffer)).sum();
        for next in (0..count).filter(|&next| !done(next)) {
            if (0..count).any(|other| !done(other) && must_precede(graph, other, next)) {
                continue;
            }
            let node = &graph.nodes[next];
            let mut step = live + results(next).chain(&node.scratch).map(|&buffer| bytes(buffer)).sum::<u64>();
            let dying = |&(result, read): &(u32, u32)| {
                bytes(result) == bytes(read) && !is_wanted(graph, read, |node| done(node) || node == next)
            };
            let mut paired = Vec::new();
            for (result, read) in node.overwrites.iter().copied().filter(dying) {
                if !paired.contains(&result) && !paired.contains(&read) {
                    paired.extend([result, read]);
                    step -= bytes(result);
                }
            }
            peaks[set | 1 << next] = peaks[set | 1 << next].min(peaks[set].max(step));
        }
    }
    peaks[peaks.len() - 1]
}

/// Runs a schedule on bytes that remember who wrote them, and says whether every read finds what it should.
fn runs_correctly(graph: &Graph, order: &[u32], offsets: &[u64]) -> bool {
    let step = |node: usize| order.iter().position(|&other| other as usize == node);
    let count = graph.nodes.len();
    let ordered = (0..count).all(|a| (0..count).all(|b| !must_precede(graph, a, b) || step(a) < step(b)));
    let place = |buffer: u32| (graph.buffers[buffer as usize].bank, offsets[buffer as usize]);
    let cells = |buffer: u32| {
        let (bank, start) = place(buffer);
        (start..start + graph.buffers[buffer as usize].size).map(move |byte| (bank, byte))
    };
    let given = || graph.inputs.iter().chain(&graph.persistent).copied();
    let mut used = given().chain(graph.nodes.iter().flat_map(|node| node.writes.iter().chain(&node.scratch)).copied());
    let aligned = used.all(|buffer| place(buffer).1 % graph.buffers[buffer as usize].alignment == 0);
    let mut memory = std::collections::BTreeMap::new();
    let intact = |memory: &std::collections::BTreeMap<_, u32>, buffer: u32| {
        cells(buffer).all(|cell| memory.get(&cell) == Some(&buffer))
    };
    given().for_each(|buffer| memory.extend(cells(buffer).map(|cell| (cell, buffer))));
    let mut correct = ordered && aligned && given().all(|buffer| intact(&memory, buffer));
    for node in order.iter().map(|&node| &graph.nodes[node as usize]) {
        correct &= node.reads.iter().chain(&graph.persistent).all(|&buffer| intact(&memory, buffer));
        let written = || node.writes.iter().chain(&node.scratch).copied();
        for buffer in written() {
            let spoils = |&read: &u32| {
                let allowed = node.overwrites.contains(&(buffer, read)) && place(buffer) == place(read);
                read != buffer && !allowed && cells(read).any(|cell| cells(buffer).any(|other| other == cell))
            };
            correct &= !node.reads.iter().any(spoils);
            memory.extend(cells(buffer).map(|cell| (cell, buffer)));
        }
        correct &= written().all(|buffer| intact(&memory, buffer));
    }
    correct && graph.outputs.iter().chain(&graph.persistent).all(|&buffer| intact(&memory, buffer))
}

fn verified(graph: &Graph, options: &Options) -> Schedule {
    let found = schedule(graph, options).unwrap();
    let needed = verify(graph, &found.order, &found.offsets).unwrap();
    assert_eq!(needed.len(), found.banks.len());
    for (bank, needed) in found.banks.iter().zip(needed) {
        assert!(needed <= bank.size && bank.lower_bound <= bank.peak && bank.peak <= bank.size, "{graph:?} {found:?}");
    }
    found
}

/// On a small graph no bound is above the optimum, and a lone bank's peak is the optimum. The verifier accepts a
/// changed schedule exactly if that runs correctly.
pub(crate) fn small(data: &[u8]) {
    let input = &mut Unstructured::new(data);
    let nodes = below(input, 9);
    let graph = graph(input, nodes);
    let Schedule { mut order, mut offsets, banks } = verified(&graph, &Options::default());
    assert!(runs_correctly(&graph, &order, &offsets), "{graph:?}");
    // The planner keeps an unread input through the first step, and brute force does not.
    let all_read = graph.inputs.iter().all(|&buffer| is_wanted(&graph, buffer, |_| false));
    for (number, bank) in (0..).zip(&banks) {
        let least = optimum(&graph, number);
        assert!(bank.lower_bound <= least && least <= bank.peak, "{graph:?}");
        assert!(!all_read || bank.lower_bound == least && (banks.len() > 1 || bank.peak == least), "{graph:?}");
    }
    for _ in 0..4 {
        match below(input, 3) {
            0 if nodes > 0 => order.swap(below(input, nodes), below(input, nodes)),
            _ if offsets.is_empty() => {}
            change => {
                let [moved, other] = [(); 2].map(|()| below(input, offsets.len()));
                offsets[moved] = offsets[other] + if change == 1 { 0 } else { below(input, 40) as u64 };
            }
        }
        let verdict = verify(&graph, &order, &offsets);
        assert_eq!(verdict.is_ok(), runs_correctly(&graph, &order, &offsets), "{graph:?} {order:?} {offsets:?}");
    }
}

/// A larger graph, listed in any order, gets a valid schedule under every policy.
pub(crate) fn large(data: &[u8]) {
    let input = &mut Unstructured::new(data);
    let nodes = below(input, 80);
    let mut graph = graph(input, nodes);
    if graph.persistent.is_empty() {
        graph.nodes.reverse();
        graph.nodes.iter_mut().flat_map(|node| &mut node.after).for_each(|other| *other = nodes as u32 - 1 - *other);
    }
    let priority = Policy::Priority((0..nodes).map(|_| below(input, 9) as f64).collect());
    for order in [Policy::File, Policy::DepthFirst, Policy::LargestFirst, priority, Policy::Memory] {
        verified(&graph, &Options { order, effort: 0.01, ..Options::default() });
    }
}

/// A graph with one number changed gets a valid schedule or a typed error.
pub(crate) fn damaged(data: &[u8]) {
    let input = &mut Unstructured::new(data);
    let nodes = 1 + below(input, 6);
    let mut graph = graph(input, nodes);
    let index = below(input, graph.buffers.len() + 2) as u32;
    let huge = u64::MAX >> below(input, 4);
    let node = &mut graph.nodes[below(input, nodes)];
    match (below(input, 10), graph.buffers.get_mut(index as usize)) {
        (0, _) => node.reads.push(index),
        (1, _) => node.writes.push(index),
        (2, _) => node.after.push(index),
        (3, _) => node.scratch.push(index),
        (4, _) => node.overwrites.push((node.writes.first().copied().unwrap_or(index), index)),
        (5, _) => graph.inputs.push(index),
        (6, _) => graph.outputs.push(index),
        (7, Some(buffer)) => buffer.size = huge,
        (8, Some(buffer)) => buffer.alignment = huge / 2 + 1,
        _ => graph.persistent.push(index),
    }
    let options = Options { effort: 0.01, ..Options::default() };
    match schedule(&graph, &options) {
        Ok(_) => drop(verified(&graph, &options)),
        Err(error) => assert!(matches!(error.kind(), ErrorKind::Graph | ErrorKind::Cycle | ErrorKind::Overflow)),
    }
}
