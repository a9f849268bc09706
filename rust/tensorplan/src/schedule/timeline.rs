//! When each buffer is live under one order. Buffers that overwrite each other form a *chain*, which is packed as one.

use crate::order::{self, Problem};

pub(crate) struct Timeline {
    /// Ranks.
    pub order: Vec<u32>,
    /// By buffer: its first and last step, the buffer that it overwrites, and its chain.
    pub spans: Vec<(u32, u32)>,
    pub reuses: Vec<Option<u32>>,
    pub chain_of: Vec<u32>,
    /// By chain: its half-open lifetime, and its first buffer.
    pub chains: Vec<(u32, u32)>,
    pub heads: Vec<u32>,
}

impl Timeline {
    pub(crate) fn new(problem: &Problem, order: Vec<u32>) -> Self {
        let order::Lifetimes { spans, reuses, .. } = order::lifetimes(problem, &order);
        let mut heirs = vec![None; spans.len()];
        for (buffer, donor) in (0..).zip(&reuses) {
            donor.inspect(|&donor| heirs[donor as usize] = Some(buffer));
        }
        let heads: Vec<u32> = (0..).zip(&reuses).filter(|(_, donor)| donor.is_none()).map(|(head, _)| head).collect();
        let mut chain_of = vec![0; spans.len()];
        let mut chains = Vec::with_capacity(heads.len());
        for (chain, &head) in (0..).zip(&heads) {
            let members = std::iter::successors(Some(head), |&buffer| heirs[buffer as usize]);
            let tail = members.inspect(|&buffer| chain_of[buffer as usize] = chain).last().unwrap_or(head);
            chains.push((spans[head as usize].0, spans[tail as usize].1 + 1));
        }
        Self { order, spans, reuses, chain_of, chains, heads }
    }
}
