//! Plans for ranges of sizes. Where aliasing or a rank changes at size 0 or 1, the range is split there into regions,
//! each with its own order and offsets.

mod corners;
mod resolve;

use std::sync::Arc;

use corners::Corners;
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result, ensure, err, listing};
use crate::ir::{Arg, Graph};
use crate::model::Model;
use crate::ops::Assumption;
use crate::plan::{Choices, PlanOptions, Ranged, check_version};
use crate::shapes::Bindings;
use crate::shapes::SymbolValues;
use crate::shapes::computation::Computation;
use crate::shapes::solve::{Goal, Solution, symbol_in};
use crate::sym::{Expr, Range};

const FORMAT_VERSION: u32 = 1;
const MOST_REGIONS: usize = 256;
const MOST_SAMPLES: usize = 36;

/// The range of each symbol that stays open.
type Extent = Vec<(Arc<str>, (i64, i64))>;

#[derive(Serialize, Deserialize)]
struct Saved {
    format_version: u32,
    kind: String,
    model: String,
    ranges: Bindings,
    options: PlanOptions,
    regions: Vec<(Extent, Choices)>,
}

struct Region {
    extent: Extent,
    solution: Solution,
    ranged: Arc<Ranged>,
    corners: Corners,
}

/// One plan that is valid at every size in some ranges.
#[derive(Clone)]
pub struct DynamicPlan {
    computation: Arc<Computation>,
    ranges: Bindings,
    options: PlanOptions,
    whole: Solution,
    regions: Arc<[Region]>,
}

/// FNV-1a over what the file itself says of its graph: operators, names, literals and the fixed dims of inputs. It must
/// stay the same in every release, so it takes in nothing that is inferred.
fn fingerprint(graph: &Graph) -> String {
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    let mut feed = |bytes: &[u8]| {
        bytes.iter().chain(&[0xff]).for_each(|&byte| hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
    };
    for input in graph.root().input_values().map(|input| &graph[input]) {
        feed(input.name.as_bytes());
        feed(input.declared.as_ref().and_then(|fact| fact.dtype).map_or("", |dtype| dtype.name()).as_bytes());
        let dims = input.declared.as_ref().and_then(|fact| fact.shape()).unwrap_or_default();
        dims.iter().for_each(|dim| feed(&dim.as_int().unwrap_or(-1).to_le_bytes()));
    }
    let mut leaf = |leaf: &Arg| match leaf {
        Arg::Value(value) => feed(graph[*value].name.as_bytes()),
        Arg::Int(value) => feed(&value.to_le_bytes()),
        Arg::Float(value) => feed(&value.to_le_bytes()),
        Arg::Bool(value) => feed(&[u8::from(*value)]),
        Arg::Str(text) => feed(text.as_bytes()),
        Arg::DType(dtype) => feed(dtype.name().as_bytes()),
        _ => {}
    };
    for &node in &graph.root().nodes {
        leaf(&Arg::Str(graph.op(node).name.clone()));
        graph[node].arguments.iter().for_each(|argument| argument.arg.for_each_leaf(&mut leaf));
        graph[node].results().for_each(|result| leaf(&Arg::Value(result)));
    }
    graph.root().outputs.iter().for_each(|output| output.for_each_leaf(&mut leaf));
    format!("{hash:016x}")
}

fn within(whole: &Solution, extent: &Extent) -> Solution {
    let narrowed = SymbolValues(
        extent.iter().map(|(name, (min, max))| (name.clone(), symbol_in(name, Range::new(*min, *max)))).collect(),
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
    fn start(model: &Model, ranges: &Bindings, options: &PlanOptions) -> Result<(Self, Extent)> {
        let computation = model.computation()?.clone();
        options.check(&computation.graph)?;
        let whole = computation.solve(ranges, Goal::Ranges)?;
        let needed = |name: &str| computation.interface.uses(name);
        let open = whole
            .values
            .0
            .iter()
            .filter(|(name, value)| value.as_symbol().is_some_and(|symbol| symbol.name == **name) && needed(name));
        let extent = open.map(|(name, value)| (name.clone(), (value.range().min, value.range().max))).collect();
        let options = PlanOptions { watch: Default::default(), ..options.clone() };
        Ok((Self { computation, ranges: ranges.clone(), options, whole, regions: Arc::new([]) }, extent))
    }

    /// With `firm`, a rule's guess at the sizes is no reason to fail; it stays as a guard.
    fn region(&self, extent: &Extent, options: &PlanOptions, saved: Option<&Choices>, firm: bool) -> Result<Region> {
        let (computation, solution) = (&self.computation, within(&self.whole, extent));
        if let Some(broken) = computation.interface.guards.iter().find(|guard| solution.values.apply(guard) == 0) {
            return Err(computation.interface.refusal(broken, &solution.values, "the model"));
        }
        let analysis = computation.analyse(&solution)?;
        let mut guesses =
            analysis.guards.iter().filter(|guard| guard.1.why == Assumption::Simplifying).map(|guard| guard.0);
        let points = samples(extent);
        ensure!(
            firm || !guesses.any(|guess| points.iter().any(|point| point.apply(guess) == 0)),
            Shape,
            "shapes change within the ranges"
        );
        let ranged = Ranged::new(analysis, computation.signature.clone(), options, &points, saved)?;
        let ranged = ranged.map_err(|node| err!(Unsupported, "{node} gives a view at some of these sizes and a copy at others, and one of the two is written later: plan narrower ranges"))?;
        let corners = Corners::of(ranged.analysis());
        let mut region = Region { extent: extent.clone(), solution, ranged: Arc::new(ranged), corners };
        self.try_corners(&mut region);
        Ok(region)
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

    /// Its versioned JSON form, which [`Model::load_dynamic_plan`] reads.
    pub fn to_json(&self) -> String {
        let saved = Saved {
            format_version: FORMAT_VERSION,
            kind: "dynamic_plan".into(),
            model: fingerprint(&self.computation.graph),
            ranges: self.ranges.clone(),
            options: self.options.clone(),
            regions: self
                .regions
                .iter()
                .map(|region| (region.extent.clone(), region.ranged.choices().clone()))
                .collect(),
        };
        serde_json::to_string(&saved).unwrap_or_default()
    }
}

impl Model {
    /// One plan for all the sizes in `ranges`, where a size may be a [`Size::Range`](crate::Size).
    ///
    /// # Errors
    /// As [`Self::plan`], and where a result that is written later is a view at only some sizes from 2 up.
    pub fn dynamic_plan(&self, ranges: &Bindings, options: &PlanOptions) -> Result<DynamicPlan> {
        let (mut plan, extent) = DynamicPlan::start(self, ranges, options)?;
        let (mut regions, mut open, mut refusals) = (Vec::new(), vec![extent], Vec::new());
        while let Some(extent) = open.pop() {
            ensure!(
                regions.len() + refusals.len() < MOST_REGIONS,
                Unsupported,
                "too many sizes change the plan at 0 or 1: start their ranges at 2"
            );
            let straddles = |end: i64| extent.iter().position(|(_, (min, max))| *min == end && *max > end);
            let split = straddles(0).or(straddles(1));
            // An empty tensor is a view of anything, so size 0 is always a region of its own.
            let attempt = straddles(0).is_none().then(|| plan.region(&extent, options, None, split.is_none()));
            match (attempt, split) {
                (Some(Ok(region)), _) => regions.push(region),
                (Some(Err(error)), _)
                    if !matches!(error.kind(), ErrorKind::Shape | ErrorKind::Binding | ErrorKind::Unsupported) =>
                {
                    return Err(error);
                }
                (_, Some(index)) => {
                    let (mut low, mut high) = (extent.clone(), extent);
                    (low[index].1.1, high[index].1.0) = (low[index].1.0, low[index].1.0 + 1);
                    open.extend([low, high]);
                }
                // The model may not run at 0 or 1, but it must in the region with the largest sizes, which comes first.
                (Some(Err(error)), None) if error.kind() == ErrorKind::Unsupported || regions.is_empty() => {
                    return Err(error);
                }
                (attempt, None) => refusals.push(attempt),
            }
        }
        plan.regions = regions.into();
        Ok(plan)
    }

    /// Reads what [`DynamicPlan::to_json`] of any release wrote, without any search.
    ///
    /// # Errors
    /// If the text is not a dynamic plan, or the plan was made for another model.
    pub fn load_dynamic_plan(&self, text: &str) -> Result<DynamicPlan> {
        let saved: Saved = check_version(text, "dynamic plan", FORMAT_VERSION)?;
        ensure!(saved.model == fingerprint(self.graph()?), Plan, "the dynamic plan was made for another model");
        let damaged = |error: Error| err!(Plan, "the dynamic plan does not fit this model: {error}");
        let (mut plan, whole) = DynamicPlan::start(self, &saved.ranges, &saved.options).map_err(damaged)?;
        ensure!(
            (1..=MOST_REGIONS).contains(&saved.regions.len()),
            Plan,
            "the dynamic plan has {} regions",
            saved.regions.len()
        );
        let region = |(extent, choices): &(Extent, Choices)| {
            let inside = |(name, (min, max)): &(Arc<str>, (i64, i64))| {
                whole.iter().any(|(other, (least, most))| name == other && least <= min && min <= max && max <= most)
            };
            ensure!(
                extent.iter().all(inside),
                Plan,
                "a region of {} lies outside its ranges",
                listing(extent.iter().map(|range| &range.0))
            );
            plan.region(extent, &saved.options, Some(choices), true)
        };
        plan.regions = saved.regions.iter().map(region).collect::<Result<_>>().map_err(damaged)?;
        Ok(plan)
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
