//! Rewrites a graph so that its peak is computed in pieces, with the same results at every size, for a stock runtime.
//!
//! There is one rewrite: a region's result is computed a few rows at a time. `region` finds what can be split, `edges` and
//! `search` what should be, and each format's `form` prices the ways that its runtime has and writes them.

mod aten;
mod body;
mod edges;
mod forced;
mod form;
mod judged;
mod onnx;
mod prices;
mod region;
mod report;
mod search;
mod sizes;
mod slabs;
mod source;
#[cfg(feature = "tflite")]
pub(crate) mod tflite;
mod usage;
mod writer;

#[doc(hidden)]
pub use forced::Forced;
pub use report::Region;

use self::body::Body;
use self::form::Form;
pub(crate) use self::judged::Judge;
use self::search::{Outcome, Search};
use self::source::Source;
use crate::edit::{Edited, Revision, Subject};
use crate::error::{Hint, Result, bail, ensure, show_bytes};
use crate::ir::{Dialect, Graph};
pub use crate::model::Shrunk;
use crate::plan::Plan;
use crate::shapes::solve::Solution;
use crate::watch::Watch;

/// With a budget, a rewrite may add up to this many times the model's work.
const MOST_WORK_FOR_A_BUDGET: f64 = 4.0;
/// Without one, a rewrite within this share of the least memory counts as equal to it, and a gain below it as none.
const NEGLIGIBLE: f64 = 0.02;

/// What [`Model::shrink`](crate::Model::shrink) aims at.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ShrinkOptions {
    /// The arena to get within, by the cheapest rewrite that does. Without one, the aim is the least memory. For a
    /// `.tflite` model it counts the tail of TFLite Micro's arena too, where that is known, and else the tail's growth.
    pub budget: Option<u64>,
    /// The most work to add, as a share of the model's. Without a budget the default is 0.05, or 0.1 for `.tflite`.
    pub extra_work: Option<f64>,
    /// For the project's own tests. No stable API.
    #[doc(hidden)]
    pub forced: Vec<Forced>,
}

/// A rewritten model, in the caller's own type, with its plan.
pub(crate) struct Rewritten<T> {
    pub model: T,
    pub plan: Plan,
    pub regions: Vec<Region>,
    pub added_work: f64,
}

pub(crate) enum Verdict<T> {
    Rewritten(Box<Rewritten<T>>),
    /// With the reason.
    Unchanged(String),
}

/// Makes a model of an edit, and plans it as the original was.
pub(crate) type Realise<'a, T> = &'a dyn Fn(Edited) -> Result<(T, Plan)>;

fn form_of(graph: &Graph) -> std::result::Result<Box<dyn Form>, String> {
    Ok(match graph.dialect {
        Dialect::Aten => Box::new(aten::Aten),
        Dialect::Onnx => Box::new(onnx::Onnx::of(graph)?),
        // Any other TFLite model comes with a judge, which has the form.
        Dialect::Tflite => return Err("it already has an offline plan, which its operators may rely on".into()),
    })
}

/// `before` is the subject's plan at the solution's sizes.
pub(crate) fn shrink<T>(
    subject: Subject,
    solution: &Solution,
    before: &Plan,
    options: &ShrinkOptions,
    watch: &Watch,
    realise: Realise<T>,
    judge: Option<&Judge<T>>,
) -> Result<Verdict<T>> {
    let is_share = |share: f64| share.is_finite() && share >= 0.0;
    ensure!(options.extra_work.is_none_or(is_share), Usage, "the share of added work must be a number from 0 up");
    if let Some(budget) = options.budget {
        let names = before.needs_bounds().to_vec();
        ensure!(names.is_empty(), Binding => Hint::GiveBounds { names }, "an incomplete plan cannot be held to a budget");
        if judge.map_or(before.arena_bytes(), |judge| judge.before) <= budget {
            return Ok(Verdict::Unchanged("it is within the budget as it is".into()));
        }
    }
    let own = form_of(&subject.computation.graph);
    let form = match (judge.map_or(own.as_deref(), |judge| Ok(judge.form)), options.budget) {
        (Ok(form), _) => form,
        (Err(why), None) => return Ok(Verdict::Unchanged(why.clone())),
        (Err(why), Some(budget)) => bail!(NoFit, "no rewrite fits in {}: {why}", show_bytes(budget)),
    };
    let source = Source::new(subject.computation)?;
    let body = source.body(form, before, &solution.values, &subject.computation.analyse(solution)?)?;
    let (habits, work) = (form.habits(), form.work(&body).max(1.0));
    let extra_work = options.extra_work.unwrap_or(options.budget.map_or(habits.extra_work, |_| MOST_WORK_FOR_A_BUDGET));
    let byte_work = habits.extra_work * work / body.peak().max(1) as f64;
    let search = Search { source: &source, form, habits, byte_work, watch };
    let attempts = Attempts { subject, search, body: &body, before, work, realise };
    if !options.forced.is_empty() {
        let choices = forced::choices(&source, form, &body, &options.forced)?.into();
        return attempts.attempt(&Outcome { choices, ..Outcome::default() }).map(Verdict::Rewritten);
    }
    let mut outcomes = attempts.search.outcomes(&body, extra_work * work, habits.most_depth)?;
    outcomes.retain(|outcome| outcome.peak + outcome.lasting < body.peak());
    match (judge, options.budget) {
        (Some(judge), budget) => attempts.judged(judge, outcomes, budget, extra_work),
        (None, Some(budget)) => attempts.within(budget, outcomes),
        (None, None) => attempts.least(&outcomes, extra_work),
    }
}

/// Turns predictions into planned models.
struct Attempts<'a, T> {
    subject: Subject<'a>,
    search: Search<'a>,
    body: &'a Body,
    before: &'a Plan,
    work: f64,
    realise: Realise<'a, T>,
}

impl<T> Attempts<'_, T> {
    fn attempt(&self, outcome: &Outcome) -> Result<Box<Rewritten<T>>> {
        let Search { source, form, .. } = self.search;
        let mut revision = Revision::of(self.subject);
        form.rewrite(source, self.body, &outcome.choices, &mut revision)?;
        let (model, plan) = (self.realise)(revision.finish()?)?;
        let regions = report::describe(source, self.body, &outcome.choices, 1.0 / self.work)?;
        Ok(Box::new(Rewritten { model, plan, regions, added_work: outcome.work / self.work }))
    }

    fn least(&self, outcomes: &[Outcome], extra_work: f64) -> Result<Verdict<T>> {
        let memory =
            |outcome: &Outcome| outcome.peak as f64 + outcome.lasting as f64 * self.search.habits.lasting_share;
        let least = outcomes.iter().map(memory).fold(f64::INFINITY, f64::min);
        let equals = outcomes.iter().filter(|outcome| memory(outcome) <= least * (1.0 + NEGLIGIBLE));
        let cheapest = equals.min_by(|a, b| a.work.total_cmp(&b.work));
        if let Some(outcome) = cheapest.filter(|_| least < self.body.peak() as f64 * (1.0 - NEGLIGIBLE)) {
            let rewritten = self.attempt(outcome)?;
            // The prediction counts the workspace of kernels, which a plan does not have.
            if rewritten.plan.arena_bytes() <= self.before.arena_bytes() {
                return Ok(Verdict::Rewritten(rewritten));
            }
            let arena = show_bytes(rewritten.plan.arena_bytes());
            return Ok(Verdict::Unchanged(format!("the best rewrite that was found would take more, {arena}")));
        }
        Ok(Verdict::Unchanged(report::why_unchanged(self.search.source, self.body, extra_work)))
    }

    fn within(&self, budget: u64, mut outcomes: Vec<Outcome>) -> Result<Verdict<T>> {
        outcomes.sort_by(|a, b| a.work.total_cmp(&b.work));
        let mut lowest = u64::MAX;
        outcomes.retain(|outcome| {
            outcome.peak < lowest && {
                lowest = outcome.peak;
                true
            }
        });
        // Those before `low` do not fit, and those from `high` on do. The prediction says where to look first.
        let (mut low, mut high) = (0, outcomes.len());
        let mut next = outcomes.iter().position(|outcome| outcome.peak <= budget).unwrap_or(high.saturating_sub(1));
        let mut stride = 1;
        let mut fitting = None;
        let mut floor: Option<Plan> = None;
        while low < high {
            let rewritten = self.attempt(&outcomes[next])?;
            if rewritten.plan.arena_bytes() <= budget {
                (high, fitting) = (next, Some(rewritten));
                next = next.saturating_sub(stride).max((low + high) / 2);
            } else {
                low = next + 1;
                next = (next + stride).min((low + high) / 2);
                floor =
                    floor.filter(|plan| plan.arena_bytes() <= rewritten.plan.arena_bytes()).or(Some(rewritten.plan));
            }
            stride *= 2;
        }
        let Some(rewritten) = fitting else {
            let floor =
                floor.as_ref().filter(|plan| plan.arena_bytes() < self.before.arena_bytes()).unwrap_or(self.before);
            let (budget, least) = (show_bytes(budget), show_bytes(floor.arena_bytes()));
            bail!(
                NoFit,
                "no rewrite fits in {budget}: the least arena is {least}, held by {}",
                report::holders(self.search.source.graph, floor)
            )
        };
        Ok(Verdict::Rewritten(rewritten))
    }
}
