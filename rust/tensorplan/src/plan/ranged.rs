//! One plan for a range of sizes: a fixed order, and offsets that are a straight line of adds and maxima.
//!
//! Buffers have a ranking from bottom to top, and each starts at the highest end among the lower ones that are live with
//! it. That keeps every such pair apart at any size. The top level has a few rankings, and the lowest one is used.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::build::{pack_options, ranks_of, search_for};
use super::memory::{Buffer, Memory};
use super::workspace::workspace;
use super::write::{AtSizes, Solved, block_plan, document};
use super::{BlockPlan, BoundSizes, Job, Plan, PlanOptions};
use crate::error::{ErrorKind, Result, bail, ensure, err};
use crate::ir::{BlockId, Fact, Signature};
use crate::ops::Stake;
use crate::order::{self, Policy, Problem, Rank};
use crate::pack::{PlacementOrder, placement_orders};
use crate::schedule::Timeline;
use crate::shapes::{Analysis, Checks, Condition, SymbolValues};
use crate::sym::{Expr, Func, Register, Registers, Tape, TapeBuilder};

/// So many elements of the widest dtype are still far from 2^63 bytes.
const HUGE: i64 = 1 << 56;
/// How many subgraphs in a row may have been left out since the choices were made.
const MOST_SKIPPED: usize = 64;
/// Each ranking is compiled, so only so many are read from a saved plan.
const MOST_RANKINGS: usize = 16;

/// Where the order and the rankings come from.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// A search at these sample sizes.
    Search(&'a [SymbolValues]),
    Saved(&'a Choices),
}

/// What the searches chose for one block. It names nodes and buffers as the file does, and all else follows from it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Choices {
    order: Vec<u32>,
    /// Buffers from bottom to top: by their first tensor's name, or for scratch by `#` and the node's position.
    rankings: Vec<Vec<String>>,
    subgraphs: Vec<Choices>,
}

struct Layout {
    /// By buffer.
    offsets: Vec<Register>,
    height: Register,
}

struct Compiled {
    timeline: Timeline,
    /// By buffer.
    bytes: Vec<Register>,
    layouts: Vec<Layout>,
    subgraphs: Vec<Compiled>,
}

pub(super) struct Ranged {
    analysis: Analysis,
    signature: Arc<Signature>,
    options: PlanOptions,
    memory: Memory,
    compiled: Compiled,
    tape: Tape,
    checks: Checks,
    choices: Choices,
}

fn buffer_name(job: Job, buffer: &Buffer) -> String {
    match (buffer.values.first(), buffer.node) {
        (Some(&value), _) => job.graph()[value].name().into(),
        (None, node) => format!("#{}", node.map_or(0, |node| job.graph()[node].position)),
    }
}

/// The order whose worst peak over the samples is nearest to the best that any candidate has there.
fn choose_order(job: Job, memory: &Memory, samples: &[Vec<u64>]) -> Result<Vec<Rank>> {
    let problem = |sizes: &Vec<u64>| memory.problem(job, &sizes.iter().map(|&bytes| [bytes; 2]).collect::<Vec<_>>());
    let problems: Vec<Problem> = samples.iter().map(problem).collect::<Result<_>>()?;
    let peaks =
        |order: &[Rank]| problems.iter().map(|problem| order::lifetimes(problem, order).peak()).collect::<Vec<_>>();
    let mut tried: Vec<(Vec<Rank>, Vec<u64>)> = Vec::new();
    let searching = job.options.order == Policy::Memory;
    for (sample, problem) in problems.iter().enumerate().rev().take(if searching { usize::MAX } else { 1 }) {
        let best = tried.iter().min_by_key(|tried| tried.1[sample]);
        if tried.len() < 6 && best.is_none_or(|best| order::lower_bound(problem, &best.0, 0.0) < best.1[sample]) {
            let order = search_for(job, memory)?.order(problem)?.order;
            let found = peaks(&order);
            tried.push((order, found));
        }
    }
    let least: Vec<u64> =
        (0..problems.len()).map(|sample| tried.iter().map(|tried| tried.1[sample]).min().unwrap_or(0).max(1)).collect();
    let worst = |peaks: &[u64]| {
        peaks.iter().zip(&least).map(|(&peak, &least)| (u128::from(peak) << 20) / u128::from(least)).max()
    };
    tried
        .into_iter()
        .min_by_key(|tried| worst(&tried.1))
        .map(|best| best.0)
        .ok_or_else(|| err!(Binding, "no size in the ranges is valid"))
}

/// Searches one block. Gives its choices, and its height at each sample.
fn search(job: Job, memory: &Memory, points: &[SymbolValues]) -> Result<(Choices, Vec<u64>)> {
    let graph = job.graph();
    let mut choices = Choices::default();
    let mut samples = vec![Vec::with_capacity(memory.buffers.len()); points.len()];
    let mut known: FxHashMap<&Expr, Vec<u64>> = FxHashMap::default();
    for buffer in &memory.buffers {
        let mut inner = vec![0; points.len()];
        for subgraph in &buffer.subgraphs {
            let (chosen, heights) = search(job, subgraph, points)?;
            inner.iter_mut().zip(heights).for_each(|(most, height)| *most = height.max(*most));
            choices.subgraphs.push(chosen);
        }
        // A sample may break the guards, and divide by zero. It then says nothing about this buffer.
        let at = |point: &SymbolValues| match point.apply(&buffer.bytes) {
            bytes if bytes.fault().is_some_and(|error| error.kind() == ErrorKind::Overflow) => u64::MAX,
            bytes => bytes.as_int().unwrap_or(0).max(0) as u64,
        };
        let own = known.entry(&buffer.bytes).or_insert_with(|| points.iter().map(at).collect());
        samples
            .iter_mut()
            .zip(own.iter().zip(inner))
            .for_each(|(sizes, (own, inner))| sizes.push(own.saturating_add(inner)));
    }
    let order = choose_order(job, memory, &samples)?;
    let timeline = Timeline::new(&memory.unsized_problem(job)?, order);
    let samples: Vec<Vec<u64>> =
        samples.iter().map(|sizes| timeline.heads.iter().map(|&head| sizes[head.index()]).collect()).collect();
    let mut found = placement_orders(&timeline.chains, &samples, &pack_options(job, memory))?;
    found.truncate(if memory.block == BlockId::ROOT { usize::MAX } else { 1 });
    let heights = samples.iter().map(|sizes| found[0].height(sizes)).collect::<Result<_>>()?;
    let name = |&chain: &u32| buffer_name(job, &memory.buffers[timeline.heads[chain as usize].index()]);
    choices.rankings = found.iter().map(|placed| placed.ranking.iter().map(name).collect()).collect();
    choices.order =
        timeline.order.iter().map(|&rank| graph[graph[memory.block].sorted[rank.index()]].position).collect();
    Ok((choices, heights))
}

/// The saved order as ranks. Should a later release know of an ordering edge that it breaks, it is mended as little as
/// the edges allow.
fn restore_order(job: Job, memory: &Memory, positions: &[u32]) -> Result<Vec<Rank>> {
    let saved = ranks_of(job, memory.block, positions)?;
    let steps = order::steps_of(&saved);
    let edges: Vec<_> = memory.edges.iter().map(|&(from, to)| (steps[from].0, steps[to].0)).collect();
    Ok(order::sort_edges(saved.len(), &edges)?.into_iter().map(|step| saved[step as usize]).collect())
}

/// The next of `unused` that was made for this subgraph. Which branches run depends on the sizes, so there may be none.
fn choices_for<'a>(job: Job, memory: &Memory, unused: &mut &'a [Choices]) -> Cow<'a, Choices> {
    let nodes = job.graph()[memory.block].nodes.len();
    let names: FxHashSet<String> = memory.buffers.iter().map(|buffer| buffer_name(job, buffer)).collect();
    let suits = |choices: &Choices| {
        let ranking = choices.rankings.first().map_or(&[][..], Vec::as_slice);
        choices.order.len() == nodes && (ranking.is_empty() || ranking.iter().any(|name| names.contains(name)))
    };
    let Some(place) = unused.iter().take(MOST_SKIPPED).position(suits) else {
        return Cow::Owned(Choices {
            order: (0..nodes as u32).collect(),
            rankings: vec![Vec::new()],
            subgraphs: Vec::new(),
        });
    };
    let found = &unused[place];
    *unused = &unused[place + 1..];
    Cow::Borrowed(found)
}

/// The condition that a tensor, with any empty dim taken as 1, neither has nor spans a huge number of elements. Ranges stop
/// at 2^63, so a size that comes close may have been simplified to something that hides its overflow.
fn is_modest(analysis: &Analysis, fact: &Fact) -> Expr {
    let most = |size: &Expr| Some(analysis.at_most(size)).filter(Expr::is_known).unwrap_or(Expr::ONE);
    let shape: Vec<Expr> = fact.shape().unwrap_or_default().iter().map(most).collect();
    let strides: Vec<Expr> = fact.strides().unwrap_or_default().iter().map(most).collect();
    let offset = most(&fact.offset);
    let top = |size: &Expr| size.range().max.max(1);
    let span = shape.iter().zip(&strides).map(|(size, stride)| top(size).saturating_mul(top(stride)));
    if span.fold(top(&offset), i64::saturating_add).max(shape.iter().map(top).fold(1, i64::saturating_mul)) < HUGE {
        return Expr::ONE;
    }
    let span: Expr = shape.iter().zip(&strides).map(|(size, stride)| size.max(1) * stride.max(1)).sum();
    (span + offset).lt(HUGE).and(shape.iter().map(|size| size.max(1)).product::<Expr>().lt(HUGE))
}

/// Adds what a plan relies on beyond the shapes.
fn add_conditions(analysis: &mut Analysis, signature: &Signature, options: &PlanOptions) {
    let mut seen = FxHashSet::default();
    let distinct = analysis.facts.iter().filter(|(_, fact)| seen.insert((&fact.shape, &fact.strides, &fact.offset)));
    let modest: Vec<Expr> = distinct.map(|(_, fact)| is_modest(analysis, fact)).collect();
    let job = Job { analysis, signature, options };
    let workspaces = job.graph().nodes.keys().filter_map(|node| workspace(job, node).ok());
    let are_bytes: Vec<Expr> = workspaces.filter(|bytes| bytes.range().min < 0).map(|bytes| bytes.ge(0)).collect();
    for condition in modest.into_iter().chain(are_bytes).chain([Expr::bool(analysis.has_exact_bounds())]) {
        analysis.conditions.add(condition, Stake::Detail, None);
    }
}

fn compile(job: Job, memory: &Memory, choices: &Choices, tape: &mut TapeBuilder) -> Result<Compiled> {
    let mut subgraphs = Vec::<Compiled>::new();
    let mut bytes = Vec::new();
    let mut unused = &choices.subgraphs[..];
    for buffer in &memory.buffers {
        let first = subgraphs.len();
        for subgraph in &buffer.subgraphs {
            let chosen = choices_for(job, subgraph, &mut unused);
            subgraphs.push(compile(job, subgraph, &chosen, tape)?);
        }
        let inner = tape.reduce(Func::Max, subgraphs[first..].iter().map(|inner| inner.layouts[0].height).collect(), 0);
        let own = tape.add(&buffer.bytes.max(0));
        bytes.push(tape.apply(Func::Add, own, inner));
    }
    let order = restore_order(job, memory, &choices.order)?;
    let timeline = Timeline::new(&memory.unsized_problem(job)?, order);
    let names: Vec<String> =
        timeline.heads.iter().map(|&head| buffer_name(job, &memory.buffers[head.index()])).collect();
    let mut layouts = Vec::new();
    for saved in choices.rankings.iter().take(if memory.block == BlockId::ROOT { MOST_RANKINGS } else { 1 }) {
        // A buffer that the ranking does not name goes on top, which is as safe as any other place.
        let level: FxHashMap<&str, usize> = saved.iter().map(String::as_str).zip(0..).collect();
        let mut ranking: Vec<u32> = (0..names.len() as u32).collect();
        ranking.sort_by_cached_key(|&chain| level.get(&*names[chain as usize]).copied().unwrap_or(usize::MAX));
        let placed = PlacementOrder::from_ranking(&timeline.chains, ranking);
        let mut starts = vec![tape.int(0); names.len()];
        let mut ends = starts.clone();
        for chain in placed.ranking.iter().map(|&chain| chain as usize) {
            starts[chain] =
                tape.reduce(Func::Max, placed.below[chain].iter().map(|&lower| ends[lower as usize]).collect(), 0);
            ends[chain] = tape.apply(Func::Add, starts[chain], bytes[timeline.heads[chain].index()]);
        }
        let offsets = timeline.by_buffer(&starts);
        layouts.push(Layout { offsets, height: tape.reduce(Func::Max, ends, 0) });
    }
    ensure!(!layouts.is_empty(), Plan, "the buffers have no ranking");
    Ok(Compiled { timeline, bytes, layouts, subgraphs })
}

impl Ranged {
    pub(super) fn new(
        mut analysis: Analysis,
        signature: Arc<Signature>,
        options: &PlanOptions,
        source: Source,
    ) -> Result<Arc<Self>> {
        add_conditions(&mut analysis, &signature, options);
        let job = Job { analysis: &analysis, signature: &signature, options };
        let memory = Memory::new(job, BlockId::ROOT)?;
        let undecided = memory.undecided.filter(|&value| !analysis.facts[value].numel().is_data_dependent());
        if let Some(node) = undecided.and_then(|value| job.graph()[value].producer) {
            bail!(
                Unsupported,
                "{} gives a view at some of these sizes and a copy at others, and one of the two is written later: plan \
                 narrower ranges",
                job.graph().describe(node)
            );
        }
        let choices = match source {
            Source::Search(points) => search(job, &memory, points)?.0,
            Source::Saved(choices) => choices.clone(),
        };
        let mut tape = TapeBuilder::default();
        let compiled = compile(job, &memory, &choices, &mut tape)?;
        let checks = Checks::new(analysis.conditions.iter(), &mut tape);
        let options = PlanOptions { watch: Default::default(), ..options.clone() };
        Ok(Arc::new(Self { analysis, signature, options, memory, compiled, tape: tape.finish(), checks, choices }))
    }

    pub(super) fn checks(&self) -> &Checks {
        &self.checks
    }

    pub(super) fn unmet(&self, symbols: &SymbolValues) -> Option<&Condition> {
        self.checks.unmet(&self.run(symbols))
    }

    pub(super) fn run(&self, symbols: &SymbolValues) -> Registers {
        self.tape.run(|name| symbols.int(name))
    }

    pub(super) fn analysis(&self) -> &Analysis {
        &self.analysis
    }

    pub(super) fn choices(&self) -> &Choices {
        &self.choices
    }

    /// `sizes` is called only if the plan's details are asked for.
    pub(super) fn resolve(
        self: &Arc<Self>,
        registers: Registers,
        symbols: SymbolValues,
        sizes: impl FnOnce() -> BoundSizes + Send + 'static,
    ) -> Result<Plan> {
        // A height is an error if any size or offset below it is.
        let heights =
            self.compiled.layouts.iter().map(|layout| registers.int(layout.height)).collect::<Result<Vec<_>>>()?;
        let (best, height) = heights.into_iter().enumerate().min_by_key(|pair| pair.1).unwrap_or_default();
        let offsets = read(&registers, &self.compiled.layouts[best].offsets).collect();
        let this = self.clone();
        Ok(Plan::deferred(height as u64, offsets, move || {
            let job = Job { analysis: &this.analysis, signature: &this.signature, options: &this.options };
            let mut known = FxHashMap::<Expr, Expr>::default();
            let at = &mut |expr: &Expr| known.entry(expr.clone()).or_insert_with(|| symbols.apply(expr)).clone();
            let root = write(job, &this.memory, &this.compiled, best, &registers, at);
            document(job, &this.memory, root, sizes(), at)
        }))
    }
}

fn read<'a>(registers: &'a Registers, wanted: &'a [Register]) -> impl Iterator<Item = u64> + 'a {
    wanted.iter().map(|&register| registers.int(register).unwrap_or(0) as u64)
}

fn write(
    job: Job,
    memory: &Memory,
    compiled: &Compiled,
    layout: usize,
    registers: &Registers,
    at: AtSizes,
) -> BlockPlan {
    let inner = memory.buffers.iter().flat_map(|buffer| &buffer.subgraphs).zip(&compiled.subgraphs);
    let subgraphs = inner.map(|(memory, compiled)| write(job, memory, compiled, 0, registers, at)).collect();
    let bytes: Vec<u64> = read(registers, &compiled.bytes).collect();
    let offsets: Vec<u64> = read(registers, &compiled.layouts[layout].offsets).collect();
    let sizes = memory
        .buffers
        .iter()
        .zip(&bytes)
        .map(|(buffer, &bytes)| [bytes, if buffer.subgraphs.is_empty() { bytes } else { 0 }]);
    let problem = memory.problem(job, &sizes.collect::<Vec<_>>());
    let lower_bound = problem.map_or(0, |problem| order::lower_bound(&problem, &compiled.timeline.order, 0.0));
    block_plan(
        job,
        Solved { memory, timeline: &compiled.timeline, offsets: &offsets, bytes: &bytes, lower_bound, subgraphs },
        at,
    )
}
