//! How a footprint grows with one variable: the slope from one size to a valid one nearby.

use super::Footprint;
use crate::error::{ErrorKind, Result, bail};

/// The longest step, over which the rounding to an alignment evens out.
const FARTHEST: i64 = 64;

/// The bytes that each part of a [`Footprint`] gains per unit of a variable.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Growth {
    /// Of the weights.
    pub weights: f64,
    /// Of what is computed from them at load.
    pub precomputed: f64,
    /// Of the state.
    pub state: f64,
    /// Of the caller's inputs.
    pub inputs: f64,
    /// Of the outputs in the caller's memory.
    pub outputs: f64,
    /// Of the arena.
    pub arena: f64,
    /// Of them all.
    pub total: f64,
}

impl Growth {
    pub(crate) fn near(variable: &str, start: i64, footprint_at: impl Fn(i64) -> Result<Footprint>) -> Result<Self> {
        let here = footprint_at(start)?;
        for step in std::iter::once(FARTHEST).chain(1..FARTHEST).flat_map(|distance| [distance, -distance]) {
            match start.checked_add(step).map(&footprint_at) {
                Some(Ok(there)) if step > 0 => return Ok(Self::between(&here, &there, step)),
                Some(Ok(there)) => return Ok(Self::between(&there, &here, -step)),
                Some(Err(error)) if !matches!(error.kind(), ErrorKind::Binding | ErrorKind::Shape) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        bail!(Binding, "no other value of {variable} near {start} is valid, so there is no growth to measure")
    }

    fn between(lower: &Footprint, upper: &Footprint, distance: i64) -> Self {
        let slope =
            |part: fn(&Footprint) -> u64| (i128::from(part(upper)) - i128::from(part(lower))) as f64 / distance as f64;
        Self {
            weights: slope(|it| it.weights),
            precomputed: slope(|it| it.precomputed),
            state: slope(|it| it.state),
            inputs: slope(|it| it.inputs),
            outputs: slope(|it| it.outputs),
            arena: slope(|it| it.arena),
            total: slope(|it| it.total),
        }
    }
}
