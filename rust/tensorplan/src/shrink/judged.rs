//! Chooses among rewrites for a runtime that follows our offsets, and whose whole arena can be worked out from the file.
//! The search's prediction only says which to try, and the runtime's figure decides.

use super::form::Form;
use super::search::Outcome;
use super::{Attempts, Rewritten, Verdict, report};
use crate::error::{Result, bail, show_bytes};
use crate::plan::Plan;

/// The most rewrites that are planned in full.
const MOST_ATTEMPTS: usize = 8;

/// The runtime's figure is good to this share of the arena, so a smaller gain may be none.
const DOUBT: u64 = 100;

pub(crate) struct Judge<'a, T> {
    pub form: &'a dyn Form,
    /// The arena of a model that is saved with its plan, unless that may be more than the original's.
    pub need: &'a dyn Fn(&T, &Plan) -> Result<Option<u64>>,
    /// The same without a rewrite.
    pub before: u64,
    /// What the original's arena holds beside its tensors.
    pub fixed: u64,
}

impl<T> Attempts<'_, T> {
    pub(super) fn judged(
        &self,
        judge: &Judge<T>,
        mut outcomes: Vec<Outcome>,
        budget: Option<u64>,
        extra_work: f64,
    ) -> Result<Verdict<T>> {
        let predicted = |outcome: &Outcome| judge.fixed + outcome.peak + outcome.lasting;
        outcomes.sort_by(|a, b| predicted(a).cmp(&predicted(b)).then(a.work.total_cmp(&b.work)));
        outcomes.dedup_by_key(|outcome| (outcome.peak, outcome.lasting));
        let attempt = |outcome: &Outcome| -> Result<Option<(u64, Box<Rewritten<T>>)>> {
            let rewritten = self.attempt(outcome)?;
            let need = (judge.need)(&rewritten.model, &rewritten.plan)?;
            Ok(need.filter(|need| need + judge.before / DOUBT < judge.before).map(|need| (need, rewritten)))
        };
        if let Some(budget) = budget {
            let mut fitting: Vec<_> = outcomes.iter().filter(|outcome| predicted(outcome) <= budget).collect();
            fitting.sort_by(|a, b| a.work.total_cmp(&b.work).then(a.lasting.cmp(&b.lasting)));
            for outcome in fitting.into_iter().take(MOST_ATTEMPTS) {
                if let Some((_, rewritten)) = attempt(outcome)?.filter(|tried| tried.0 <= budget) {
                    return Ok(Verdict::Rewritten(rewritten));
                }
            }
        }
        // Packing may leave gaps that the prediction does not have.
        let mut best: Option<(u64, Box<Rewritten<T>>)> = None;
        for outcome in outcomes.iter().take(MOST_ATTEMPTS) {
            let least = best.as_ref().map_or(judge.before, |best| best.0);
            if least <= predicted(outcome) + least / DOUBT / 4 {
                break;
            }
            best = attempt(outcome)?.filter(|tried| tried.0 < least).or(best);
        }
        Ok(match (best, budget) {
            (Some((need, rewritten)), _) if budget.is_none_or(|budget| need <= budget) => Verdict::Rewritten(rewritten),
            (best, Some(budget)) => {
                let (least, plan) = best.as_ref().map_or((judge.before, self.before), |best| (best.0, &best.1.plan));
                let tail = show_bytes(least.saturating_sub(plan.arena_bytes()));
                let [budget, least] = [budget, least].map(show_bytes);
                let holders = report::holders(self.search.source.graph, plan);
                bail!(
                    NoFit,
                    "no rewrite fits in {budget}: the least arena is {least}, held by {holders} and the runtime's records ({tail})"
                )
            }
            (_, None) => Verdict::Unchanged(report::why_unchanged(self.search.source, self.body, extra_work)),
        })
    }
}
