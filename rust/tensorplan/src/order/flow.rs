//! Dinic's maximum flow under a work budget. petgraph's cannot be stopped, and is quadratic on a wide fan.
//! A flow that was cut short is still no larger than any cut, so it is still a bound.

use super::budget::Budget;
use crate::error::Result;
use crate::table::{Table, ids};

ids! {
    /// A vertex of a network.
    pub(super) Vertex;
}

pub(super) const SOURCE: Vertex = Vertex(0);
pub(super) const SINK: Vertex = Vertex(1);
/// More than all buffers together.
pub(super) const UNBOUNDED: u64 = 1 << 63;
const NONE: u32 = u32::MAX;

/// Arcs come in pairs: `id ^ 1` is the reverse of `id`.
#[derive(Clone, Copy)]
struct Arc {
    head: Vertex,
    next: u32,
    residual: u64,
}

pub(super) struct Network {
    first: Vec<u32>,
    arcs: Vec<Arc>,
}

impl Network {
    pub fn new() -> Self {
        Self { first: vec![NONE; 2], arcs: Vec::new() }
    }

    pub fn add_vertex(&mut self) -> Vertex {
        self.first.push(NONE);
        Vertex(self.first.len() as u32 - 1)
    }

    pub fn add_arc(&mut self, from: Vertex, to: Vertex, capacity: u64) {
        for (tail, head, residual) in [(from, to, capacity), (to, from, 0)] {
            let next = std::mem::replace(&mut self.first[tail.index()], self.arcs.len() as u32);
            self.arcs.push(Arc { head, next, residual });
        }
    }

    /// Pushes flow until no more fits, there is `enough`, or the budget is spent. Says whether no more fits.
    pub fn maximise(&mut self, enough: u64, budget: &mut Budget) -> Result<(u64, bool)> {
        let mut flow = 0;
        while flow < enough {
            // Distances to the sink, so that a walk from the source seldom meets a dead end.
            let distances = self.distances(vec![SINK], true);
            budget.spend(self.first.len() + self.arcs.len())?;
            if distances[SOURCE] == NONE {
                return Ok((flow, true));
            }
            flow += self.push_blocking_flow(&distances, budget)?;
            if budget.is_spent() {
                break;
            }
        }
        Ok((flow, false))
    }

    /// Steps from `starts` to each vertex over arcs with capacity left, or from each vertex to them if `backward`.
    fn distances(&self, starts: Vec<Vertex>, backward: bool) -> Table<Vertex, u32> {
        let mut distances = Table::filled(NONE, self.first.len());
        starts.iter().for_each(|&start| distances[start] = 0);
        let mut queue = starts;
        let mut done = 0;
        while let Some(&vertex) = queue.get(done) {
            done += 1;
            let mut id = self.first[vertex.index()];
            while let Some(arc) = self.arcs.get(id as usize) {
                if distances[arc.head] == NONE && self.arcs[id as usize ^ usize::from(backward)].residual > 0 {
                    distances[arc.head] = distances[vertex] + 1;
                    queue.push(arc.head);
                }
                id = arc.next;
            }
        }
        distances
    }

    fn push_blocking_flow(&mut self, distances: &Table<Vertex, u32>, budget: &mut Budget) -> Result<u64> {
        let mut untried: Table<Vertex, u32> = self.first.iter().copied().collect();
        let mut path: Vec<usize> = Vec::new();
        let mut flow = 0;
        loop {
            let vertex = path.last().map_or(SOURCE, |&id| self.arcs[id].head);
            if vertex == SINK {
                let amount = path.iter().map(|&id| self.arcs[id].residual).min().unwrap_or(0);
                for &id in &path {
                    self.arcs[id].residual -= amount;
                    self.arcs[id ^ 1].residual += amount;
                }
                flow += amount;
                budget.spend(2 * path.len())?;
                if budget.is_spent() {
                    return Ok(flow);
                }
                path.truncate(path.iter().position(|&id| self.arcs[id].residual == 0).unwrap_or(0));
            } else if let Some(arc) = self.arcs.get(untried[vertex] as usize) {
                if arc.residual > 0 && distances[arc.head] == distances[vertex] - 1 {
                    path.push(untried[vertex] as usize);
                } else {
                    untried[vertex] = arc.next;
                }
            } else if let Some(id) = path.pop() {
                untried[self.arcs[id ^ 1].head] = self.arcs[id].next;
            } else {
                return Ok(flow);
            }
        }
    }

    /// After a maximum flow: the source side of the smallest minimum cut that holds as much of `wanted` as any does.
    pub fn source_side(&self, wanted: impl Iterator<Item = Vertex>) -> Table<Vertex, bool> {
        let to_sink = self.distances(vec![SINK], true);
        let starts = wanted.filter(|&vertex| to_sink[vertex] == NONE).chain([SOURCE]);
        self.distances(starts.collect(), false).values().iter().map(|&distance| distance != NONE).collect()
    }
}
