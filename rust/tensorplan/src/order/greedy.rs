//! Least peak first: of the ready nodes that stay under the peak so far, the one that grows the live bytes least.
//! If none stays under it, the one with the smallest results. A tournament tree makes each step O(log n).

use super::dag::Dag;
use super::problem::steps_of;

/// A ready node's growth, and the node.
type Entry = (i64, u32);
const ABSENT: Entry = (i64::MAX, u32::MAX);

/// The least entry of any prefix of a row of entries.
struct Tournament(Vec<Entry>);

impl Tournament {
    fn set(&mut self, place: usize, entry: Entry) {
        let mut at = self.0.len() / 2 + place;
        self.0[at] = entry;
        while at > 1 {
            let winner = self.0[at].min(self.0[at ^ 1]);
            at /= 2;
            if std::mem::replace(&mut self.0[at], winner) == winner {
                break;
            }
        }
    }

    /// The least of the first `count` entries, or else the first that is present.
    fn pick(&self, count: usize) -> Option<u32> {
        let leaves = self.0.len() / 2;
        let (mut at, mut least) = (leaves + count, ABSENT);
        while at > 1 {
            if at % 2 == 1 {
                least = least.min(self.0[at - 1]);
            }
            at /= 2;
        }
        while least == ABSENT && at < leaves {
            at = 2 * at + usize::from(self.0[2 * at] == ABSENT);
        }
        [least, self.0[at]].into_iter().find(|&entry| entry != ABSENT).map(|(_, node)| node)
    }
}

pub(super) fn least_peak_first(dag: &Dag) -> Vec<u32> {
    let made: Vec<u64> = dag.nodes().map(|node| dag.made_bytes(node)).collect();
    let mut by_size: Vec<u32> = dag.nodes().collect();
    by_size.sort_by_key(|&node| made[node as usize]);
    let places = steps_of(&by_size);
    let sizes: Vec<u64> = by_size.iter().map(|&node| made[node as usize]).collect();

    let mut waiting: Vec<usize> = dag.nodes().map(|node| dag.predecessors(node).count()).collect();
    let mut unread: Vec<usize> = (0..dag.problem.buffers.len() as u32).map(|id| dag.readers[id].len()).collect();
    let mut growth: Vec<i64> = dag.nodes().map(|node| dag.kept_bytes(node).cast_signed()).collect();
    for (id, buffer) in (0..).zip(&dag.problem.buffers) {
        if let [reader] = dag.readers[id] {
            growth[reader as usize] -= buffer.bytes.cast_signed();
        }
    }
    let mut ready = Tournament(vec![ABSENT; 2 * (made.len() + 1).next_power_of_two()]);
    let mut changed: Vec<u32> = dag.nodes().collect();
    let (mut order, mut done) = (Vec::with_capacity(made.len()), vec![false; made.len()]);
    let inputs = dag.problem.buffers.iter().filter(|buffer| buffer.input && !buffer.is_idle());
    let mut live: u64 = inputs.map(|buffer| buffer.bytes).sum();
    let mut peak = live;
    loop {
        for node in changed.drain(..).filter(|&node| waiting[node as usize] == 0) {
            ready.set(places[node as usize] as usize, (growth[node as usize], node));
        }
        let Some(node) = ready.pick(sizes.partition_point(|&bytes| live + bytes <= peak)) else { return order };
        ready.set(places[node as usize] as usize, ABSENT);
        order.push(node);
        done[node as usize] = true;
        peak = peak.max(live + made[node as usize]);
        live = live.wrapping_add_signed(growth[node as usize]);
        for &id in &dag.reads[node] {
            unread[id as usize] -= 1;
            if unread[id as usize] == 1
                && let Some(&last) = dag.readers[id].iter().find(|&&reader| !done[reader as usize])
            {
                growth[last as usize] -= dag.buffer(id).bytes.cast_signed();
                changed.push(last);
            }
        }
        changed.extend(dag.successors(node).inspect(|&next| waiting[next as usize] -= 1));
    }
}
