//! The forms that lower ONNX Runtime's peak: a loop over the pieces, and pieces spelled out. A convolution in a subgraph
//! loses the runtime's blocked layout, so regions with one are spelled out.

mod arena;
mod loops;
mod nodes;

use super::body::{Body, Step, TensorId, length_name};
use super::form::{Choice, Form, Habits, Offer};
use super::prices::Prices;
use super::region::Region;
use super::slabs;
use super::source::Source;
use super::usage::Usage;
use crate::edit::Revision;
use crate::error::Result;
use crate::ir::{DType, Graph, NodeId, ValueId};
use crate::ops::onnx::code_of;
use crate::sym::Expr;

const PRICES: Prices = Prices { byte: 2.0, reread: 0.5, node: 4e4, node_bytes: 6 << 10, joins_twice: true };
/// How much longer a product takes in a subgraph, if it is one that the runtime speeds up only at the top level.
const SLOWER_IN_A_LOOP: f64 = 1.3;
/// Nodes go into a branch only if that would slow less than this share of the work.
const HARDLY_SLOWER: f64 = 0.02;

/// The style of a loop that is a `Scan`.
const SCAN: u32 = 1;

/// The first opsets with run-time bounds for `Slice`, and with `Range`, which loops need.
const RUN_TIME_SLICES: i64 = 10;
const RANGES: i64 = 11;

pub(super) struct Onnx {
    opset: i64,
}

impl Onnx {
    /// The error says why the graph has no form.
    pub(super) fn of(graph: &Graph) -> std::result::Result<Self, String> {
        match graph.ops.iter().find(|(_, op)| op.domain.is_empty()).map(|(_, op)| op.version) {
            Some(opset @ RUN_TIME_SLICES..) => Ok(Self { opset }),
            Some(opset) => Err(format!("pieces need opset {RUN_TIME_SLICES} or later, and it has opset {opset}")),
            None => Err("it uses no standard operator, so its opset is not known".into()),
        }
    }
}

impl Form for Onnx {
    fn habits(&self) -> Habits {
        Habits::USUAL
    }

    fn work(&self, body: &Body) -> f64 {
        PRICES.work(body)
    }

    fn fuses_into(&self, source: &Source, maker: NodeId) -> bool {
        &*source.graph.op(maker).name == "Conv"
    }

    fn offers(&self, source: &Source, body: &Body, region: &Region, usage: &Usage) -> Vec<Offer> {
        let slowed = slowed(source, body, region.members.iter().map(|member| &body.steps[member.step]));
        // A shorter piece does what a loop within it along the same axis would, whose length no analysis knows exactly.
        let is_cut_again =
            (0..body.depth).any(|depth| region.units.symbols().iter().any(|own| own.name() == length_name(depth)));
        let may_loop = self.opset >= RANGES && !is_cut_again && region.halo == [0, 0] && region.least <= 1;
        let may_scan = (region.axis, region.grain) == (0, 1)
            && !usage.has_wide_slices
            && plain_type(source, body[region.sink].value).is_some();
        let mut offers = if may_loop { PRICES.looped(region, usage) } else { Vec::new() };
        for offer in &mut offers {
            offer.work += slowed;
            if may_scan && offer.length == 1 {
                *offer = Offer { style: SCAN, beside: usage.held + usage.sink, join: 0, ..*offer };
            }
        }
        // A loop beats pieces that are spelled out, unless it is slower. A reshape can make only one of its dims empty.
        let may_be_empty = region.least == 0 && region.units.as_int().is_none();
        let needs_rows = body.depth > 0 || region.members.iter().any(|member| member.split.refuses_empty);
        if (!may_loop || slowed > 0.0 || usage.is_forced) && !(may_be_empty && needs_rows) {
            offers.extend(PRICES.unrolled(region, usage));
        }
        offers
    }

    fn rewrite(&self, source: &Source, body: &Body, choices: &[Choice], revision: &mut Revision) -> Result<()> {
        // What follows from weights alone stays outside, where the runtime folds it once.
        let mut is_outer = vec![false; body.steps.len()];
        for (place, step) in body.steps.iter().enumerate() {
            let is_fixed = |input: &TensorId| match body[*input].producer {
                Some(maker) => is_outer[maker],
                None => source.graph[body[*input].value].weight.is_some(),
            };
            let is_own = step.inputs.len() == source.graph[step.node].inputs.len();
            let is_kept = !choices
                .iter()
                .any(|choice| (choice.first..=body[choice.seed.sink].producer.unwrap_or(0)).contains(&place));
            let is_pure = !source.facts.effects[step.node].random;
            is_outer[place] = is_own && is_pure && (is_kept || !step.splittable) && step.inputs.iter().all(is_fixed);
        }
        let made = body
            .tensors
            .iter()
            .filter(|tensor| tensor.returned && tensor.producer.is_some_and(|place| !is_outer[place]));
        let outputs: Option<Vec<_>> = made
            .map(|tensor| {
                tensor.shape.as_ref().and(plain_type(source, tensor.value)).map(|dtype| (tensor.value, dtype))
            })
            .collect();
        let is_one_region = matches!(choices, [only] if body[only.seed.sink].returned && only.offer.is_looped());
        let is_slower = slowed(source, body, body.steps.iter()) > HARDLY_SLOWER * PRICES.work(body);
        let outputs =
            outputs.filter(|outputs| !outputs.is_empty() && self.opset >= RANGES && !is_slower && !is_one_region);
        slabs::rewrite(source, self, revision, |writer| {
            arena::drop_annotations(writer);
            if let Some(outputs) = outputs {
                return self
                    .enclose(writer, &outputs, |writer| slabs::write(writer, body, choices, &|place| is_outer[place]));
            }
            if let Some(first) = choices.first().filter(|_| !choices.iter().any(|choice| choice.offer.is_looped())) {
                let peak =
                    choices.iter().map(|choice| choice.offer.join.max(choice.offer.beside + choice.offer.piece)).max();
                let size: Expr = body[first.seed.sink].shape.iter().flatten().product();
                // The arena's first region has a mebibyte anyway.
                if let Some((peak, given)) =
                    peak.filter(|peak| (1 << 20..1 << 31).contains(peak)).zip(body.evaluate(&size))
                {
                    self.prime(writer, peak, &size, given)?;
                }
            }
            slabs::write(writer, body, choices, &|_| false)
        })
    }
}

/// A value's dtype, if `Cast` makes it in every opset.
fn plain_type(source: &Source, value: ValueId) -> Option<DType> {
    let fact = &source.facts.facts[value];
    fact.dtype.filter(|&dtype| fact.is_tensor() && code_of(dtype).is_some_and(|code| code <= 13) && dtype.bits() >= 8)
}

/// The work that these steps would take more in a subgraph.
fn slowed<'a>(source: &Source, body: &Body, steps: impl Iterator<Item = &'a Step>) -> f64 {
    // The runtime fuses a product with the dequantisation of its weight only within one graph.
    let is_dequantised = |tensor: &TensorId| {
        let producer = source.graph[body[*tensor].value].producer;
        producer.is_some_and(|node| &*source.graph.op(node).name == "DequantizeLinear")
    };
    let is_slower = |step: &&Step| {
        let is_planar =
            step.inputs.first().is_some_and(|&input| body[input].shape.as_ref().is_some_and(|shape| shape.len() == 4));
        (is_planar && source.graph.op(step.node).name.contains("Conv")) || step.inputs.iter().any(is_dequantised)
    };
    SLOWER_IN_A_LOOP * steps.filter(is_slower).map(|step| step.multiply_adds).sum::<f64>()
}
