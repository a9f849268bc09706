//! A rewrite that is asked for by name, whatever it costs, so that tests can hold each rule and form to a real runtime.

use super::body::{Body, Tensor, TensorId};
use super::form::{Choice, Form};
use super::region::{Region, Seed};
use super::source::Source;
use super::usage::Usage;
use crate::error::{Result, err};

/// The longest region that ends in a value and is split along that axis.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "it is no part of the API")]
pub struct Forced {
    pub result: String,
    pub axis: usize,
    /// The offer that is nearest to this is taken.
    pub pieces: i64,
    pub looped: bool,
}

/// Each level lies within the pieces of the one before it.
pub(super) fn choices(source: &Source, form: &dyn Form, body: &Body, levels: &[Forced]) -> Result<Vec<Choice>> {
    let [Forced { result, axis, pieces, looped }, inner @ ..] = levels else { return Ok(Vec::new()) };
    let refused = || err!(NoFit, "{result} cannot be split so along axis {axis}");
    let is_it = |tensor: &Tensor| source.graph[tensor.value].name() == result && tensor.producer.is_some();
    let sink = TensorId(body.tensors.iter().position(is_it).ok_or_else(refused)?);
    let mut seed = Some(Seed { sink, axis: *axis, grain: 1 });
    let mut longest: Option<(Seed, Region)> = None;
    while let Some((tried, mut region)) = seed.and_then(|seed| Some((seed, Region::new(body, seed)?))) {
        while region.grow(source, body).is_some() {}
        seed = region.coarser_seed();
        if region.members.len() > longest.as_ref().map_or(0, |longest| longest.1.members.len()) {
            longest = Some((tried, region));
        }
    }
    let is_dense = body.depth > 0 || source.dense_order(body[sink].value).is_some();
    let (seed, region) = longest.filter(|_| is_dense).ok_or_else(refused)?;
    let usage = Usage { is_forced: true, ..Usage::of(source, body, &region, form.habits().slices_copy) };
    let offers = form.offers(source, body, &region, &usage);
    let offer = offers.into_iter().min_by_key(|offer| (offer.is_looped() != *looped, offer.pieces.abs_diff(*pieces)));
    let offer = offer.filter(|_| inner.is_empty() || region.least == 0).ok_or_else(refused)?;
    let inner = choices(source, form, &body.piece(&region, &offer), inner)?;
    Ok(vec![Choice { seed, first: region.first(), offer, inner: inner.into() }])
}
