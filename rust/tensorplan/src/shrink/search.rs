//! Which regions to run in pieces. For a limit on the peak, the shortest path over a body's gaps is the cheapest rewrite
//! that keeps it. Lowering the limit step by step gives all the rewrites that trade work for memory.

use std::sync::Arc;

use super::body::Body;
use super::edges::{Edge, edges};
use super::form::{Choice, Form, Habits};
use super::source::Source;
use crate::error::Result;
use crate::watch::Watch;

/// A whole rewrite, and what it is predicted to come to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outcome {
    pub peak: u64,
    pub work: f64,
    pub lasting: u64,
    pub choices: Arc<[Choice]>,
}

pub(crate) struct Search<'a> {
    pub source: &'a Source<'a>,
    pub form: &'a dyn Form,
    pub habits: Habits,
    /// The work that a lasting byte counts as, at a weight of 1.
    pub byte_work: f64,
    pub watch: &'a Watch,
}

impl Search<'_> {
    /// The rewrites that add at most `most_work`, by falling peak for each weight. The first is the body as it is.
    pub(crate) fn outcomes(&self, body: &Body, most_work: f64, most_depth: usize) -> Result<Vec<Outcome>> {
        let edges = edges(self, body, most_work, most_depth)?;
        // Each limit is this fraction below the last peak.
        let step = match (self.habits.exhaustive, body.depth) {
            (true, _) => 512,
            (false, 0) => 48,
            (false, _) => 16,
        };
        let mut found = vec![Outcome { peak: body.peak(), ..Outcome::default() }];
        for weight in self.habits.lasting_weights {
            let mut peak = body.peak();
            while let Some(limit) = peak.checked_sub((peak / step).max(1)) {
                let Some(outcome) = shortest(body, &edges, limit, weight * self.byte_work) else { break };
                // With lasting bytes in the cost, a lower limit may take less work again, but not much less.
                if outcome.work > 2.0 * most_work {
                    break;
                }
                peak = outcome.peak;
                found.extend(Some(outcome).filter(|outcome| outcome.work <= most_work));
            }
        }
        Ok(found)
    }
}

/// The cheapest way from the first gap to the last on which nothing passes the limit.
fn shortest(body: &Body, edges: &[Vec<Edge>], limit: u64, byte_work: f64) -> Option<Outcome> {
    let mut best: Vec<(f64, Option<&Edge>)> = Vec::with_capacity(edges.len());
    best.push((0.0, None));
    for gap in 1..edges.len() {
        let mut here = (if body.during[gap - 1] <= limit { best[gap - 1].0 } else { f64::INFINITY }, None);
        for edge in edges[gap].iter().filter(|edge| edge.peak <= limit) {
            let cost = best[edge.choice.first].0 + edge.work.max(0.0) + edge.lasting as f64 * byte_work;
            if cost < here.0 {
                here = (cost, Some(edge));
            }
        }
        best.push(here);
    }
    let mut gap = Some(edges.len() - 1).filter(|&last| best[last].0.is_finite())?;
    let mut outcome = Outcome::default();
    let mut choices = Vec::new();
    while gap > 0 {
        let Some(edge) = best[gap].1 else {
            gap -= 1;
            outcome.peak = outcome.peak.max(body.during[gap]);
            continue;
        };
        outcome.peak = outcome.peak.max(edge.peak);
        outcome.work += edge.work;
        outcome.lasting += edge.lasting;
        choices.push(edge.choice.clone());
        gap = edge.choice.first;
    }
    Some(Outcome { choices: choices.into_iter().rev().collect(), ..outcome })
}
