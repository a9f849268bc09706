//! Least peak first: of the ready nodes that stay under the peak so far, the one that grows the live bytes least.
//! If none stays under it, the one with the smallest results. A tournament tree makes each step O(log n).

use super::dag::Dag;
use super::problem::{BufferId, Rank, steps_of};
use crate::table::Table;

/// A ready node's growth, and the node.
type Entry = (i64, Rank);
const ABSENT: Entry = (i64::MAX, Rank(u32::MAX));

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
    fn pick(&self, count: usize) -> Option<Rank> {
        let leaves = self.0.len() / 2;
        let mut at = leaves + count;
        let mut least = ABSENT;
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

pub(super) fn least_peak_first(dag: &Dag) -> Vec<Rank> {
    let made: Table<Rank, u64> = dag.nodes().map(|node| dag.made_bytes(node)).collect();
    let mut by_size = dag.problem.file_order();
    by_size.sort_by_key(|&node| made[node]);
    let places = steps_of(&by_size);
    let sizes: Vec<u64> = by_size.iter().map(|&node| made[node]).collect();

    let buffers = &dag.problem.buffers;
    let mut waiting: Table<Rank, usize> = dag.nodes().map(|node| dag.predecessors(node).count()).collect();
    let mut unread: Table<BufferId, usize> = buffers.keys().map(|id| dag.readers[id].len()).collect();
    let mut growth: Table<Rank, i64> = dag.nodes().map(|node| dag.kept_bytes(node).cast_signed()).collect();
    for (id, buffer) in buffers.iter() {
        if let [reader] = dag.readers[id] {
            growth[reader] -= buffer.bytes.cast_signed();
        }
    }
    let mut ready = Tournament(vec![ABSENT; 2 * (made.len() + 1).next_power_of_two()]);
    let mut changed = dag.problem.file_order();
    let mut order = Vec::with_capacity(made.len());
    let mut done = Table::filled(false, made.len());
    let inputs = dag.buffers().filter(|buffer| buffer.is_input() && !buffer.is_idle());
    let mut live: u64 = inputs.map(|buffer| buffer.bytes).sum();
    let mut peak = live;
    loop {
        for node in changed.drain(..).filter(|&node| waiting[node] == 0) {
            ready.set(places[node].index(), (growth[node], node));
        }
        let Some(node) = ready.pick(sizes.partition_point(|&bytes| live + bytes <= peak)) else { return order };
        ready.set(places[node].index(), ABSENT);
        order.push(node);
        done[node] = true;
        peak = peak.max(live + made[node]);
        live = live.wrapping_add_signed(growth[node]);
        for &id in &dag.reads[node] {
            unread[id] -= 1;
            if unread[id] == 1
                && let Some(&last) = dag.readers[id].iter().find(|&&reader| !done[reader])
            {
                growth[last] -= dag.buffer(id).bytes.cast_signed();
                changed.push(last);
            }
        }
        changed.extend(dag.successors(node).inspect(|&next| waiting[next] -= 1));
    }
}
