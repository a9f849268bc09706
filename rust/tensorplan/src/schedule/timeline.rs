//! When each buffer is live under one order. Buffers that overwrite each other form a *chain*, which is packed as one.

use crate::order::{self, BufferId, Problem, Rank, Step};
use crate::table::Table;

pub(crate) struct Timeline {
    pub order: Vec<Rank>,
    /// Each buffer's first and last step, and the buffer that it overwrites.
    pub spans: Table<BufferId, (Step, Step)>,
    pub reuses: Table<BufferId, Option<BufferId>>,
    /// Each buffer's index in `chains` and `heads`.
    pub chain_of: Table<BufferId, usize>,
    /// By chain: its half-open lifetime, as the packer takes it, and its first buffer.
    pub chains: Vec<(u32, u32)>,
    pub heads: Vec<BufferId>,
}

impl Timeline {
    pub(crate) fn new(problem: &Problem, order: Vec<Rank>) -> Self {
        let order::Lifetimes { spans, reuses, .. } = order::lifetimes(problem, &order);
        let mut heirs = Table::filled(None, spans.len());
        for (buffer, donor) in reuses.iter() {
            donor.inspect(|&donor| heirs[donor] = Some(buffer));
        }
        let heads: Vec<BufferId> = reuses.keys().filter(|&buffer| reuses[buffer].is_none()).collect();
        let mut chain_of = Table::filled(0, spans.len());
        let mut chains = Vec::with_capacity(heads.len());
        for (chain, &head) in heads.iter().enumerate() {
            let members = std::iter::successors(Some(head), |&buffer| heirs[buffer]);
            let tail = members.inspect(|&buffer| chain_of[buffer] = chain).last().unwrap_or(head);
            let (Step(first), _) = spans[head];
            let (_, Step(last)) = spans[tail];
            chains.push((first, last + 1));
        }
        Self { order, spans, reuses, chain_of, chains, heads }
    }

    /// A number for each buffer, from one for each chain.
    pub(crate) fn by_buffer<T: Copy>(&self, by_chain: &[T]) -> Vec<T> {
        self.chain_of.values().iter().map(|&chain| by_chain[chain]).collect()
    }
}
