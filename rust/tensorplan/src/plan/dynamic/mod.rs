//! Plans for ranges of sizes. One search chooses an order and rankings for all of them. Sizes that break a condition of
//! its analysis, as 0 and 1 often do, get an analysis of their own and the same choices.

mod resolve;
mod saved;

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
pub(crate) use saved::Saved;

use super::PlanOptions;
use super::ranged::{Ranged, Source};
use crate::error::{ErrorKind, Result, listing};
use crate::shapes::computation::Computation;
use crate::shapes::solve::{Goal, Solution};
use crate::shapes::{Analysis, Bindings, Recorded, SymbolValues};
use crate::sym::{Expr, Range, Symbol};

const MOST_SAMPLES: usize = 36;

/// The range of each symbol that stays open.
type Extent = Vec<(Arc<str>, (i64, i64))>;

/// Some of the sizes, with the analysis of them and its offsets.
struct Region {
    extent: Extent,
    solution: Solution,
    ranged: Arc<Ranged>,
}

/// One plan that is valid at every size in some ranges.
#[derive(Clone)]
pub struct DynamicPlan {
    computation: Arc<Computation>,
    /// The reader's, which each of its plans repeats.
    warnings: Arc<[String]>,
    ranges: Bindings,
    options: PlanOptions,
    whole: Solution,
    extent: Extent,
    /// A new plan has one. A saved plan may have more, of which the first has the largest sizes.
    searched: Arc<[Region]>,
    /// The regions that were derived from those so far, or nothing for sizes that have no analysis in common.
    derived: Arc<Mutex<FxHashMap<Extent, Option<Arc<Region>>>>>,
}

fn within(whole: &Solution, extent: &Extent) -> Solution {
    let narrowed = SymbolValues(
        extent
            .iter()
            .map(|(name, (min, max))| (name.clone(), Symbol::input(name).within(Range::new(*min, *max))))
            .collect(),
    );
    let mut solution = whole.clone();
    let exprs = solution
        .values
        .0
        .values_mut()
        .chain(solution.bounds.iter_mut().map(|bound| &mut bound.1))
        .chain(&mut solution.conditions);
    exprs.for_each(|expr| *expr = narrowed.apply(expr));
    solution
}

/// Sizes to tune at, smallest first: the ends of each range and points between them in geometric steps, since sizes that
/// grow at different rates cross over somewhere.
fn samples(extent: &Extent) -> Vec<SymbolValues> {
    let open = extent.iter().filter(|(_, (min, max))| min < max).count().max(1) as u32;
    let steps = (2..=9_usize).rev().find(|steps| steps.saturating_pow(open) <= MOST_SAMPLES).unwrap_or(2);
    let at = |(min, max): (i64, i64), step: usize| {
        let bits = max.abs_diff(min).saturating_add(1).ilog2() as usize;
        if step + 1 == steps {
            max
        } else {
            min.saturating_add((1 << (bits * step).div_ceil(steps - 1).min(62)) - 1).min(max)
        }
    };
    let count = steps.saturating_pow(open).min(MOST_SAMPLES);
    let point = |index: usize| {
        let mut digits = index;
        let value = |(name, range): &(Arc<str>, (i64, i64))| {
            let step = if index + 1 == count { steps - 1 } else { digits % steps };
            // With more symbols than the samples can cross, the later ones follow the earlier.
            digits = if range.0 == range.1 {
                digits
            } else if digits >= steps || count < MOST_SAMPLES {
                digits / steps
            } else {
                index
            };
            (name.clone(), Expr::int(at(*range, step)))
        };
        SymbolValues(extent.iter().map(value).collect())
    };
    let mut points: Vec<_> = (0..count).map(point).collect();
    points.dedup();
    points
}

impl DynamicPlan {
    fn start(
        computation: &Arc<Computation>,
        warnings: &[String],
        ranges: &Bindings,
        options: &PlanOptions,
    ) -> Result<Self> {
        let whole = computation.solve(ranges, Goal::Ranges)?;
        let in_bounds =
            |name: &str| whole.bounds.iter().flat_map(|bound| bound.1.symbols()).any(|symbol| symbol.name() == name);
        let open = whole.values.0.iter().filter(|(name, value)| {
            value.as_symbol().is_some_and(|symbol| symbol.name == **name)
                && (computation.interface.uses(name) || in_bounds(name))
        });
        Ok(Self {
            computation: computation.clone(),
            warnings: warnings.into(),
            ranges: ranges.clone(),
            options: PlanOptions { watch: Default::default(), ..options.clone() },
            extent: open.map(|(name, value)| (name.clone(), (value.range().min, value.range().max))).collect(),
            whole,
            searched: Arc::new([]),
            derived: Arc::default(),
        })
    }

    pub(crate) fn search(
        computation: &Arc<Computation>,
        warnings: &[String],
        ranges: &Bindings,
        options: &PlanOptions,
    ) -> Result<Self> {
        options.check(&computation.graph)?;
        let mut plan = Self::start(computation, warnings, ranges, options)?;
        let points = samples(&plan.extent);
        let from = |least: i64| -> Extent {
            let raised = |(min, max): (i64, i64)| (if min < 0 { min } else { min.max(least).min(max) }, max);
            plan.extent.iter().map(|(name, range)| (name.clone(), raised(*range))).collect()
        };
        // An empty tensor is a view of anything, and at 1 a view that is written later may be a copy.
        let region = plan.region(&from(1), Source::Search(&points), options).or_else(|error| match error.kind() {
            ErrorKind::Shape | ErrorKind::Binding | ErrorKind::Unsupported if from(2) != from(1) => {
                plan.region(&from(2), Source::Search(&points), options)
            }
            _ => Err(error),
        })?;
        plan.searched = Arc::new([region]);
        Ok(plan)
    }

    fn region(&self, extent: &Extent, source: Source, options: &PlanOptions) -> Result<Region> {
        let computation = &self.computation;
        let solution = within(&self.whole, extent);
        if let Some(broken) = computation.interface.guards.iter().find(|guard| solution.values.apply(guard) == 0) {
            return Err(computation.interface.refusal(broken, &solution.values, "the model"));
        }
        let analysis = match source {
            Source::Search(_) => computation.analyse(&solution)?,
            Source::Saved(_) => computation.analyse_with(&solution, Recorded::Used, &FxHashMap::default())?,
        };
        Ok(Region { extent: extent.clone(), solution, ranged: self.ranged(analysis, options, source)? })
    }

    fn ranged(&self, mut analysis: Analysis, options: &PlanOptions, source: Source) -> Result<Arc<Ranged>> {
        analysis.warnings.extend(self.warnings.iter().cloned());
        Ranged::new(analysis, self.computation.signature.clone(), options, source)
    }

    /// Each open size, as people name it, with its least and greatest value.
    pub fn ranges(&self) -> Vec<(String, std::ops::RangeInclusive<i64>)> {
        let open = self
            .whole
            .values
            .0
            .iter()
            .filter_map(|(name, value)| Some((value.as_symbol().filter(|symbol| symbol.name == *name)?, value)));
        open.map(|(symbol, value)| (self.computation.interface.symbols.label(symbol), value.bounds())).collect()
    }
}

impl std::fmt::Debug for DynamicPlan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let ranges = self
            .ranges()
            .into_iter()
            .map(|(name, range)| format!("{} from {} to {}", name.escape_debug(), range.start(), range.end()));
        write!(f, "DynamicPlan({})", listing(ranges))
    }
}
