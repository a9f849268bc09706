//! The head of TFLite Micro's arena, worked out from a file alone: the lifetimes that the interpreter gives tensors and
//! kernels' scratch, and where its greedy planner puts those that an offline plan leaves open.

use std::cmp::Reverse;

use super::file::{File, OperatorDef, Subgraph, TensorDef};
use super::kernels;
use crate::error::{Result, ensure};

pub(super) const ALIGNMENT: u64 = 16;

/// The runtime's planner takes quadratic time, and so does this model of it.
const MOST_REQUESTS: usize = 20_000;

/// Memory that is needed from the step `first` to the step `last`. What no step uses has step 0 for both.
#[derive(Clone, Copy, Default)]
pub(super) struct Request {
    pub bytes: u64,
    pub first: u64,
    pub last: u64,
    /// Its tensor's place among those of all subgraphs. Scratch has none.
    pub tensor: Option<usize>,
}

impl Request {
    pub(super) fn meets(&self, other: &Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

pub(super) struct Lifetimes<'a> {
    file: &'a File,
    /// In the order in which the runtime hands them to its planner.
    pub requests: Vec<Request>,
    /// Each operator that runs, with its subgraph and its first step.
    pub steps: Vec<(&'a Subgraph, &'a OperatorDef, u64)>,
    starts: Vec<usize>,
    now: u64,
}

fn is_planned(tensor: &TensorDef) -> bool {
    !tensor.is_constant && !tensor.is_variable && tensor.bytes > 0
}

impl<'a> Lifetimes<'a> {
    /// The calls from the first subgraph must be within the limits, as they are once it has been read.
    pub(super) fn of(file: &'a File) -> Result<Self> {
        let mut this = Self { file, requests: Vec::new(), steps: Vec::new(), starts: Vec::new(), now: 1 };
        for subgraph in &file.subgraphs {
            this.starts.push(this.requests.len());
            for tensor in &subgraph.tensors {
                let bytes = if is_planned(tensor) { tensor.bytes } else { 0 };
                this.requests.push(Request { bytes, tensor: Some(this.requests.len()), ..Request::default() });
            }
        }
        this.walk(0);
        this.requests.retain(|request| request.bytes > 0);
        let count = this.requests.len().max(this.steps.len());
        ensure!(
            count <= MOST_REQUESTS,
            Unsupported,
            "the model has {count} tensors or operators, too many for TFLite Micro"
        );
        for request in &mut this.requests {
            ensure!(
                i32::try_from(request.bytes).is_ok(),
                Overflow,
                "TFLite Micro cannot place {} bytes",
                request.bytes
            );
            request.bytes = request.bytes.next_multiple_of(ALIGNMENT);
        }
        Ok(this)
    }

    fn touch<'i>(&mut self, subgraph: usize, tensors: impl IntoIterator<Item = &'i usize>, creates: bool) {
        for index in tensors {
            let request = &mut self.requests[self.starts[subgraph] + index];
            if creates && request.first == 0 {
                request.first = self.now;
            }
            request.last = self.now;
        }
    }

    fn walk(&mut self, id: usize) {
        let subgraph = &self.file.subgraphs[id];
        self.touch(id, &subgraph.inputs, true);
        for operator in &subgraph.operators {
            self.now += 1;
            let first = self.now;
            self.steps.push((subgraph, operator, first));
            self.touch(id, operator.outputs.iter().flatten(), true);
            for &(_, called) in &operator.calls {
                self.now += 1;
                self.walk(called);
            }
            self.touch(id, operator.inputs.iter().chain(&operator.outputs).flatten(), false);
            let scratch = kernels::scratch(self.file, subgraph, operator);
            self.requests.extend(scratch.into_iter().map(|bytes| Request {
                bytes,
                first,
                last: self.now,
                tensor: None,
            }));
        }
        self.touch(id, &subgraph.outputs, true);
    }

    /// The offset of each request. Those that `offline` leaves open go into the lowest gap, largest first.
    pub(super) fn place(&self, offline: &[i32]) -> Vec<u64> {
        let fixed = |request: &Request| u64::try_from(*offline.get(request.tensor?)?).ok();
        let mut order: Vec<usize> = (0..self.requests.len()).collect();
        order.sort_by_key(|&index| {
            (fixed(&self.requests[index]).is_none(), Reverse((self.requests[index].bytes, index)))
        });
        let mut offsets = vec![0; order.len()];
        let mut by_offset: Vec<(u64, &Request)> = Vec::with_capacity(order.len());
        for index in order {
            let request = &self.requests[index];
            offsets[index] = fixed(request).unwrap_or_else(|| {
                let mut free = 0;
                for &(offset, other) in by_offset.iter().filter(|placed| placed.1.meets(request)) {
                    if offset >= free + request.bytes {
                        break;
                    }
                    free = free.max(offset + other.bytes);
                }
                free
            });
            by_offset.insert(by_offset.partition_point(|placed| placed.0 <= offsets[index]), (offsets[index], request));
        }
        offsets
    }

    /// Each request that is live at a step, or at any, with the offset of its end.
    pub(super) fn ends(&self, offsets: &[u64], step: Option<u64>) -> impl Iterator<Item = (&Request, u64)> {
        let is_live = move |request: &Request| step.is_none_or(|step| (request.first..=request.last).contains(&step));
        self.requests
            .iter()
            .zip(offsets)
            .map(|(request, offset)| (request, offset + request.bytes))
            .filter(move |end| is_live(end.0))
    }

    pub(super) fn head(&self, offsets: &[u64]) -> u64 {
        self.ends(offsets, None).map(|end| end.1).max().unwrap_or(0)
    }
}
