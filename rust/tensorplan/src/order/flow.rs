//! Dinic's maximum flow under a work budget. petgraph's cannot be stopped, and is quadratic on a wide fan.
//! A flow that was cut short is still no larger than any cut, so it is still a bound.

use super::budget::Budget;
use crate::error::Result;

pub(super) const SOURCE: u32 = 0;
pub(super) const SINK: u32 = 1;
/// More than all buffers together.
pub(super) const UNBOUNDED: u64 = 1 << 63;
const NONE: u32 = u32::MAX;

/// Arcs come in pairs: `id ^ 1` is the reverse of `id`.
#[derive(Clone, Copy)]
struct Arc {
    head: u32,
    next: u32,
    room: u64,
}

pub(super) struct Network {
    first: Vec<u32>,
    arcs: Vec<Arc>,
}

impl Network {
    pub fn new() -> Self {
        Self { first: vec![NONE; 2], arcs: Vec::new() }
    }

    pub fn add_vertex(&mut self) -> u32 {
        self.first.push(NONE);
        self.first.len() as u32 - 1
    }

    pub fn add_arc(&mut self, from: u32, to: u32, capacity: u64) {
        for (tail, head, room) in [(from, to, capacity), (to, from, 0)] {
            let next = std::mem::replace(&mut self.first[tail as usize], self.arcs.len() as u32);
            self.arcs.push(Arc { head, next, room });
        }
    }

    /// Pushes flow until no more fits, there is `enough`, or the budget is spent. Says whether no more fits.
    pub fn maximise(&mut self, enough: u64, budget: &mut Budget) -> Result<(u64, bool)> {
        let mut flow = 0;
        while flow < enough {
            // Distances to the sink, so that a walk from the source seldom meets a dead end.
            let distances = self.distances(vec![SINK], true);
            budget.spend(self.first.len() + self.arcs.len())?;
            if distances[SOURCE as usize] == NONE {
                return Ok((flow, true));
            }
            flow += self.push_blocking_flow(&distances, budget)?;
            if budget.is_spent() {
                break;
            }
        }
        Ok((flow, false))
    }

    /// Steps from `starts` to each vertex over arcs with room, or from each vertex to them if `backward`.
    fn distances(&self, starts: Vec<u32>, backward: bool) -> Vec<u32> {
        let mut distances = vec![NONE; self.first.len()];
        starts.iter().for_each(|&start| distances[start as usize] = 0);
        let (mut queue, mut done) = (starts, 0);
        while let Some(&vertex) = queue.get(done) {
            done += 1;
            let mut id = self.first[vertex as usize];
            while let Some(arc) = self.arcs.get(id as usize) {
                if distances[arc.head as usize] == NONE && self.arcs[id as usize ^ usize::from(backward)].room > 0 {
                    distances[arc.head as usize] = distances[vertex as usize] + 1;
                    queue.push(arc.head);
                }
                id = arc.next;
            }
        }
        distances
    }

    fn push_blocking_flow(&mut self, distances: &[u32], budget: &mut Budget) -> Result<u64> {
        let mut untried = self.first.clone();
        let mut path: Vec<usize> = Vec::new();
        let mut flow = 0;
        loop {
            let vertex = path.last().map_or(SOURCE, |&id| self.arcs[id].head) as usize;
            if vertex == SINK as usize {
                let amount = path.iter().map(|&id| self.arcs[id].room).min().unwrap_or(0);
                for &id in &path {
                    self.arcs[id].room -= amount;
                    self.arcs[id ^ 1].room += amount;
                }
                flow += amount;
                budget.spend(2 * path.len())?;
                if budget.is_spent() {
                    return Ok(flow);
                }
                path.truncate(path.iter().position(|&id| self.arcs[id].room == 0).unwrap_or(0));
            } else if let Some(arc) = self.arcs.get(untried[vertex] as usize) {
                if arc.room > 0 && distances[arc.head as usize] == distances[vertex] - 1 {
                    path.push(untried[vertex] as usize);
                } else {
                    untried[vertex] = arc.next;
                }
            } else if let Some(id) = path.pop() {
                untried[self.arcs[id ^ 1].head as usize] = self.arcs[id].next;
            } else {
                return Ok(flow);
            }
        }
    }

    /// After a maximum flow: the source side of the smallest minimum cut that holds as much of `wanted` as any does.
    pub fn source_side(&self, wanted: impl Iterator<Item = u32>) -> Vec<bool> {
        let to_sink = self.distances(vec![SINK], true);
        let starts = wanted.filter(|&vertex| to_sink[vertex as usize] == NONE).chain([SOURCE]);
        self.distances(starts.collect(), false).into_iter().map(|distance| distance != NONE).collect()
    }
}
