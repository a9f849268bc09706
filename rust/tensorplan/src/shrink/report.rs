//! What a rewrite did, and why there is none, for people.

use indexmap::IndexSet;

use super::body::Body;
use super::form::Choice;
use super::source::Source;
use crate::error::{Result, listing, show_bytes};
use crate::ir::Graph;
use crate::plan::{BlockPlan, Buffer};

/// Nodes whose result is now computed in pieces.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Region {
    /// The name of the result that the pieces make up.
    pub result: String,
    /// Its axis that is split.
    pub axis: usize,
    /// How many pieces there are at the given sizes.
    pub pieces: u64,
    /// The most rows of that axis that one of them has.
    pub rows: u64,
    /// Whether the pieces are the trips of a loop, so that their length stays and their number follows the size.
    /// Otherwise their number stays.
    pub looped: bool,
    /// How many of the original's nodes it has.
    pub nodes: usize,
    /// The modules that those came from, in order.
    pub modules: Vec<String>,
    /// The work that it adds, without its inner regions, as a share of the whole model's.
    pub added_work: f64,
    /// The regions within each piece.
    pub inner: Vec<Region>,
}

/// `share` is that of the whole model's work which one unit of work is, for each time that the body runs.
pub(super) fn describe(source: &Source, body: &Body, choices: &[Choice], share: f64) -> Result<Vec<Region>> {
    let describe_one = |choice: &Choice| {
        let (region, offer) = (choice.region(source, body)?, choice.offer);
        let nodes = region.members.iter().rev().map(|member| &source.graph[body.steps[member.step].node]);
        let modules: IndexSet<String> = nodes.map(|node| node.provenance().module_path().into()).collect();
        let inner = match &*choice.inner {
            [] => Vec::new(),
            inner => describe(source, &body.piece(&region, &offer), inner, share * offer.pieces as f64)?,
        };
        Ok(Region {
            result: source.graph[body[region.sink].value].name().into(),
            axis: region.axis,
            pieces: offer.pieces as u64,
            rows: (offer.length * region.grain) as u64,
            looped: offer.is_looped(),
            nodes: region.members.len(),
            modules: modules.into_iter().filter(|module| !module.is_empty()).collect(),
            added_work: offer.work * share,
            inner,
        })
    };
    choices.iter().map(describe_one).collect()
}

/// Why no rewrite within that share of added work lowers the peak.
pub(super) fn why_unchanged(source: &Source, body: &Body, extra_work: f64) -> String {
    let (graph, peak) = (source.graph, body.peak());
    let Some(place) = body.during.iter().position(|&bytes| bytes == peak && peak > 0) else {
        return "it needs no working memory".into();
    };
    let outputs = || body.tensors.iter().filter(|tensor| tensor.returned && body[tensor.storage].charge > 0);
    if 2 * body.between[body.steps.len()] >= peak {
        let names = listing(outputs().map(|tensor| graph[tensor.value].name()));
        return format!("its peak is mostly its outputs, which stay whole: {names}");
    }
    let step = &body.steps[place];
    let node = graph.describe(step.node);
    let effects = &source.facts.effects[step.node];
    let is_sized = step.inputs.iter().chain(step.results.iter().flatten()).all(|&tensor| body[tensor].shape.is_some());
    let obstacle = match step.splittable {
        _ if !effects.known => "is an unknown operator",
        _ if !graph[step.node].subgraphs.is_empty() => "runs a subgraph",
        _ if effects.random => "draws random numbers",
        _ if source.axes(step.node).is_none() => "has no rule for running in pieces",
        false => "takes part in a write",
        true if !is_sized => "has sizes that the inputs' sizes do not decide",
        true => {
            return format!("no split that adds under {:.0}% of work lowers its peak, at {node}", extra_work * 100.0);
        }
    };
    format!("its peak is at {node}, which {obstacle}")
}

/// The largest of the original's tensors that are whole at a plan's peak, and what pieces take there.
pub(super) fn holders(original: &Graph, plan: &BlockPlan) -> String {
    let mut whole = Vec::new();
    let mut pieces = 0;
    let mut next = Some(plan);
    while let Some(plan) = next.take() {
        let live = plan.live_bytes();
        let step = (0..live.len()).rev().max_by_key(|&step| live[step]).unwrap_or(0) as u32;
        let is_live = |buffer: &&Buffer| buffer.first <= step && (step <= buffer.last || buffer.output);
        for buffer in plan.buffers().iter().filter(is_live) {
            let inner =
                plan.subgraphs().iter().filter(|inner| Some(inner.node) == buffer.node).map(|inner| &inner.plan);
            let name = buffer.values.iter().find(|name| original.root().find(name).is_some());
            match (name, inner.max_by_key(|inner| inner.arena_bytes())) {
                (Some(name), _) => whole.push((buffer.bytes, format!("{name} ({})", show_bytes(buffer.bytes)))),
                (None, Some(inner)) => next = Some(inner),
                (None, None) => pieces += buffer.bytes,
            }
        }
    }
    whole.extend((pieces > 0).then(|| (pieces, format!("pieces ({})", show_bytes(pieces)))));
    whole.sort_by_key(|holder| std::cmp::Reverse(holder.0));
    listing(whole.into_iter().take(5).map(|holder| holder.1))
}
