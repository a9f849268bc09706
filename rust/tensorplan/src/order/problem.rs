//! What the scheduler is asked, and the memory model: which buffers are live at each step of an order.
//! A node's inputs and outputs are live together, except that a result and the input it overwrites count once.

use smallvec::SmallVec;

/// Nodes to order. `0..nodes` is the file's order, and is valid: every edge goes upward.
#[derive(Clone, Debug, Default)]
pub(crate) struct Problem {
    pub nodes: usize,
    /// Data and ordering edges. They may repeat.
    pub edges: Vec<(u32, u32)>,
    /// Their bytes sum to at most `i64::MAX`.
    pub buffers: Vec<Buffer>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Buffer {
    pub bytes: u64,
    /// What the lower bound counts. It is below `bytes` only for the scratch of a subgraph.
    pub least_bytes: u64,
    pub producer: u32,
    /// Whether it is there before the first step, and so has no producer. One that is an output too lives throughout.
    pub input: bool,
    /// Every node that needs it live. All are descendants of the producer, and they may repeat.
    pub readers: SmallVec<[u32; 4]>,
    /// Whether it stays live to the end.
    pub output: bool,
    /// Buffers of equal bytes that the producer reads, and may overwrite if they die at its step.
    pub donors: SmallVec<[u32; 2]>,
}

impl Buffer {
    pub(super) fn producer(&self) -> Option<u32> {
        (!self.input).then_some(self.producer)
    }

    /// Whether it is an input that no step needs. No order can change what that costs, so the searches leave it out.
    pub(super) fn is_idle(&self) -> bool {
        self.input && !self.output && self.readers.is_empty()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Schedule {
    pub order: Vec<u32>,
    pub peak: u64,
    /// No order has a lower peak.
    pub lower_bound: u64,
    /// A few other orders of the same peak, which may pack better.
    pub alternatives: Vec<Vec<u32>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Lifetimes {
    /// Each buffer's first and last step, inclusive. An input's first is 0, and an output's last is the final step.
    pub spans: Vec<(u32, u32)>,
    /// The donor that each buffer overwrites.
    pub reuses: Vec<Option<u32>>,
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

    pub(super) fn is_live(&self, buffer: u32, step: usize) -> bool {
        let (first, last) = self.spans[buffer as usize];
        (first as usize..=last as usize).contains(&step)
    }
}

/// The step at which each node runs.
pub(crate) fn steps_of(order: &[u32]) -> Vec<u32> {
    let mut steps = vec![0; order.len()];
    for (step, &node) in (0..).zip(order) {
        steps[node as usize] = step;
    }
    steps
}

/// Replays a valid order. Buffers take their donors in turn, each the first that dies there and is still free.
pub(crate) fn lifetimes(problem: &Problem, order: &[u32]) -> Lifetimes {
    let (buffers, steps) = (&problem.buffers, steps_of(order));
    let span = |buffer: &Buffer| {
        let first = buffer.producer().map_or(0, |producer| steps[producer as usize]);
        let last_read = || buffer.readers.iter().map(|&reader| steps[reader as usize]).fold(first, u32::max);
        (first, if buffer.output { (order.len() as u32).saturating_sub(1) } else { last_read() })
    };
    let spans: Vec<(u32, u32)> = buffers.iter().map(span).collect();
    let mut taken = vec![false; buffers.len()];
    let mut reuses = Vec::with_capacity(buffers.len());
    // First the change at each step, modulo 2^64, and then its running sum.
    let mut live = vec![0_u64; order.len() + 1];
    for (buffer, &(first, last)) in buffers.iter().zip(&spans) {
        let donor = buffer.donors.iter().copied().find(|&donor| {
            spans[donor as usize].1 == first && !buffers[donor as usize].output && !taken[donor as usize]
        });
        if let Some(donor) = donor {
            taken[donor as usize] = true;
        }
        reuses.push(donor);
        if buffer.is_idle() || order.is_empty() {
            continue;
        }
        let (from, to) = (first as usize + usize::from(donor.is_some()), last as usize + 1);
        live[from] = live[from].wrapping_add(buffer.bytes);
        live[to] = live[to].wrapping_sub(buffer.bytes);
    }
    live.pop();
    for step in 1..live.len() {
        live[step] = live[step].wrapping_add(live[step - 1]);
    }
    Lifetimes { spans, reuses, live }
}
