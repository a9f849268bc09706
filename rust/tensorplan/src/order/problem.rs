//! What the scheduler is asked, and the memory model: which buffers are live at each step of an order.
//! A node's inputs and outputs are live together, except that a result and the input it overwrites count once.

use smallvec::SmallVec;

use crate::table::{Id, Table, ids};

ids! {
    /// A node of a problem, by its place in the problem's own order.
    pub(crate) Rank;
    /// A buffer of a problem.
    pub(crate) BufferId;
    /// A place in the order at hand. A slice of all steps, such as the order itself, is indexed by its number.
    pub(crate) Step;
}

/// Nodes to order. Rising ranks are the file's order, and are valid: every edge goes upward.
#[derive(Clone, Debug, Default)]
pub(crate) struct Problem {
    pub nodes: usize,
    /// Data and ordering edges. They may repeat.
    pub edges: Vec<(Rank, Rank)>,
    /// Their bytes sum to at most `i64::MAX`.
    pub buffers: Table<BufferId, Buffer>,
}

impl Problem {
    pub(crate) fn file_order(&self) -> Vec<Rank> {
        Rank::first(self.nodes).collect()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Buffer {
    pub bytes: u64,
    /// What the lower bound counts. It is below `bytes` only for the scratch of a subgraph.
    pub least_bytes: u64,
    /// An input has none, and is there before the first step.
    pub producer: Option<Rank>,
    /// Every node that needs it live. All are descendants of the producer, and they may repeat.
    pub readers: SmallVec<[Rank; 4]>,
    /// Whether it stays live to the end.
    pub output: bool,
    /// Buffers of equal bytes that the producer reads, and may overwrite if they die at its step.
    pub donors: SmallVec<[BufferId; 2]>,
}

impl Buffer {
    pub(crate) fn is_input(&self) -> bool {
        self.producer.is_none()
    }

    /// Whether it is an input that no step needs. No order can change what that costs, so the searches leave it out.
    pub(super) fn is_idle(&self) -> bool {
        self.is_input() && !self.output && self.readers.is_empty()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Schedule {
    pub order: Vec<Rank>,
    /// No order has a lower peak.
    pub lower_bound: u64,
    /// A few other orders of the same peak, which may pack better.
    pub alternatives: Vec<Vec<Rank>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Lifetimes {
    /// Each buffer's first and last step, inclusive. An input's first is 0, and an output's last is the final step.
    pub spans: Table<BufferId, (Step, Step)>,
    /// The donor that each buffer overwrites.
    pub reuses: Table<BufferId, Option<BufferId>>,
    /// Bytes per step.
    pub live: Vec<u64>,
}

impl Lifetimes {
    pub fn peak(&self) -> u64 {
        self.live.iter().copied().max().unwrap_or(0)
    }

    /// The first step at the peak.
    pub(super) fn highest_step(&self) -> Option<usize> {
        let peak = self.peak();
        self.live.iter().position(|&bytes| bytes == peak)
    }

    pub(super) fn is_live(&self, buffer: BufferId, step: usize) -> bool {
        let (first, last) = self.spans[buffer];
        (first.index()..=last.index()).contains(&step)
    }
}

/// The step at which each node runs.
pub(crate) fn steps_of(order: &[Rank]) -> Table<Rank, Step> {
    let mut steps = Table::filled(Step(0), order.len());
    for (step, &node) in Step::first(order.len()).zip(order) {
        steps[node] = step;
    }
    steps
}

/// Replays a valid order. Buffers take their donors in turn, each the first that dies there and is still free.
pub(crate) fn lifetimes(problem: &Problem, order: &[Rank]) -> Lifetimes {
    let buffers = &problem.buffers;
    let steps = steps_of(order);
    let span = |buffer: &Buffer| {
        let first = buffer.producer.map_or(Step(0), |producer| steps[producer]);
        let last_read = || buffer.readers.iter().map(|&reader| steps[reader]).fold(first, Step::max);
        (first, if buffer.output { Step((order.len() as u32).saturating_sub(1)) } else { last_read() })
    };
    let spans: Table<BufferId, _> = buffers.values().iter().map(span).collect();
    let mut taken = Table::filled(false, buffers.len());
    let mut reuses = Table::filled(None, buffers.len());
    // First the change at each step, modulo 2^64, and then its running sum.
    let mut live = vec![0_u64; order.len() + 1];
    for (id, buffer) in buffers.iter().filter(|(_, buffer)| !buffer.is_idle() && !order.is_empty()) {
        let (first, last) = spans[id];
        let is_free = |&donor: &BufferId| spans[donor].1 == first && !buffers[donor].output && !taken[donor];
        reuses[id] = buffer.donors.iter().copied().find(is_free);
        if let Some(donor) = reuses[id] {
            taken[donor] = true;
        }
        let from = first.index() + usize::from(reuses[id].is_some());
        let to = last.index() + 1;
        live[from] = live[from].wrapping_add(buffer.bytes);
        live[to] = live[to].wrapping_sub(buffer.bytes);
    }
    live.pop();
    for step in 1..live.len() {
        live[step] = live[step].wrapping_add(live[step - 1]);
    }
    Lifetimes { spans, reuses, live }
}
