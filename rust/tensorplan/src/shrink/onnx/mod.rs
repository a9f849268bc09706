//! The forms that lower ONNX Runtime's peak: a loop over the pieces, and pieces spelled out. A convolution in a subgraph
//! loses the runtime's blocked layout, so regions with one are spelled out.

mod loops;
mod nodes;

use super::body::{Body, Step, TensorId};
use super::form::{Choice, Form, Habits, Offer};
use super::prices::{Prices, worthwhile};
use super::region::Region;
use super::slabs;
use super::source::Source;
use super::usage::Usage;
use crate::edit::Revision;
use crate::error::Result;
use crate::ir::Graph;

const PRICES: Prices = Prices { byte: 2.0, reread: 0.5, node: 4e4, node_bytes: 6 << 10, joins_twice: true };
/// How much longer a product takes in a subgraph, if it is one that the runtime speeds up only at the top level.
const SLOWER_IN_A_LOOP: f64 = 1.3;
const LOOP: u32 = 1;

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
        Habits { extra_work: 0.05, slices_copy: true, exhaustive: false, most_depth: 3, lasting_weights: &[1.0] }
    }

    fn work(&self, body: &Body) -> f64 {
        PRICES.work(body)
    }

    fn offers(&self, source: &Source, body: &Body, region: &Region, usage: &Usage) -> Vec<Offer> {
        // The runtime fuses a product with the dequantisation of its weight only within one graph.
        let is_dequantised = |tensor: &TensorId| {
            let producer = source.graph[body[*tensor].value].producer;
            producer.is_some_and(|node| &*source.graph.op(node).name == "DequantizeLinear")
        };
        let is_slower = |step: &&Step| {
            let is_planar =
                step.results[0].is_some_and(|result| body[result].shape.as_ref().is_some_and(|shape| shape.len() == 4));
            (is_planar && source.graph.op(step.node).name.contains("Conv")) || step.inputs.iter().any(is_dequantised)
        };
        let steps =
            region.members.iter().map(|member| &body.steps[member.step]).filter(|step| step.multiply_adds > 0.0);
        let slowed = SLOWER_IN_A_LOOP * steps.filter(is_slower).map(|step| step.multiply_adds).sum::<f64>();
        let may_loop = self.opset >= RANGES && region.halo == [0, 0] && region.least <= 1;
        let mut offers = Vec::new();
        if may_loop {
            let lengths =
                (0..40).rev().flat_map(|power| [3 << power >> 1, 1 << power]).filter(|&length| length < region.count);
            let mut lengths: Vec<i64> = lengths.collect();
            lengths.dedup();
            offers = worthwhile(lengths.into_iter().map(|length| {
                let offer = PRICES.offer(region, usage, (region.count + length - 1) / length, length, 1);
                Offer { style: LOOP, work: offer.work + slowed, ..offer }
            }));
        }
        // A loop beats pieces that are spelled out, unless it is slower or a test asks for them, with no usage. A reshape
        // can make only one of its dims empty.
        let may_be_empty = region.least == 0 && region.units.as_int().is_none();
        if (!may_loop || slowed > 0.0 || usage.sink == 0) && !(may_be_empty && body.depth > 0) {
            offers.extend(PRICES.unrolled(region, usage));
        }
        offers
    }

    fn rewrite(&self, source: &Source, body: &Body, choices: &[Choice], revision: &mut Revision) -> Result<()> {
        slabs::rewrite(source, self, body, choices, revision)
    }
}
