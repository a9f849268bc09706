//! TFLite Micro's form. It has no views and no cheap loop, so each piece is spelled out between SLICE and CONCATENATION,
//! and each new operator and tensor takes space in the arena's tail for good. Every piece gives the whole's own bytes.

mod emit;
mod pieces;
mod price;
mod stages;

use pieces::{Pieces, Style};
use price::Price;
use stages::Stages;

use super::body::Body;
use super::form::{Choice, Form, Habits, Offer};
use super::region::Region;
use super::source::Source;
use super::usage::Usage;
use crate::edit::Revision;
use crate::error::{Result, err};
use crate::plan::PlanOptions;

const STYLES: [Style; 3] = [Style::Tall, Style::Cropped, Style::Exact];
const COUNTS: [i64; 19] = [2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 19, 23, 28, 34, 42, 52, 64];

/// More pieces are tried until this many counts in a row have gained less in the head than they cost in the tail.
const PATIENCE: usize = 2;

/// The most rounds of moving rows from one piece to another.
const ROUNDS: usize = 6;

pub(crate) struct Micro<'a> {
    pub file: &'a crate::format::tflite::Source,
    pub options: &'a PlanOptions,
}

impl Micro<'_> {
    /// The lengths of that many pieces. The first has no earlier results beside it and the last no input, and both have
    /// half the halo, so even lengths are seldom the best.
    fn balance(
        &self,
        stages: &Stages,
        body: &Body,
        usage: &Usage,
        style: Style,
        count: i64,
    ) -> Option<(Vec<i64>, Price)> {
        // Vendors' kernels work on four channels at a time, and a dense layer of one rounds in another way.
        let grain = match (stages.cuts_weights(), stages.rows % 4) {
            (false, _) => 1,
            (true, 0) if stages.rows >= 4 * count => 4,
            (true, _) => 2,
        };
        let units = Some(stages.rows / grain).filter(|&units| units >= count)?;
        let priced = |shares: &[f64]| {
            let total: f64 = shares.iter().sum();
            let mut sum = 0.0;
            let ends = shares.iter().map(|share| {
                sum += share;
                (sum / total * units as f64).round() as i64 * grain
            });
            let ends: Vec<i64> = [0].into_iter().chain(ends.take(shares.len() - 1)).chain([stages.rows]).collect();
            let lengths: Vec<i64> = ends.windows(2).map(|pair| pair[1] - pair[0]).collect();
            let pieces = lengths.iter().all(|&length| length > 0).then(|| Pieces::new(stages, style, &lengths))??;
            Some((lengths, Price::of(&pieces, body, usage.held, self.options.alignment)))
        };
        let mut best = priced(&vec![1.0; count as usize])?;
        let row_bytes = (usage.own as f64 / stages.rows as f64).max(1.0);
        let mut is_fine = false;
        for _ in 0..ROUNDS {
            let peaks = &best.1.peaks[..count as usize];
            let mut shares: Vec<f64> = best.0.iter().map(|&length| length as f64).collect();
            let highest = (0..peaks.len()).max_by_key(|&piece| peaks[piece])?;
            let lowest = (0..peaks.len()).min_by_key(|&piece| peaks[piece])?;
            if peaks[highest] < best.1.peak() || peaks[highest] == peaks[lowest] {
                break;
            }
            if is_fine {
                shares[highest] -= grain as f64;
                shares[lowest] += grain as f64;
            } else {
                let mean = peaks.iter().sum::<u64>() as f64 / count as f64;
                shares
                    .iter_mut()
                    .zip(peaks)
                    .for_each(|(share, &peak)| *share = (*share + (mean - peak as f64) / row_bytes).max(grain as f64));
            }
            match priced(&shares).filter(|tried| tried.1.total() < best.1.total()) {
                Some(better) => best = better,
                None if is_fine => break,
                None => is_fine = true,
            }
        }
        Some(best)
    }
}

impl Form for Micro<'_> {
    fn habits(&self) -> Habits {
        Habits {
            extra_work: 0.1,
            exhaustive: true,
            most_depth: 1,
            lasting_weights: &[256.0, 32.0, 8.0, 2.0, 0.25],
            ..Habits::USUAL
        }
    }

    fn work(&self, body: &Body) -> f64 {
        body.steps.iter().map(|step| step.multiply_adds).sum()
    }

    fn offers(&self, source: &Source, body: &Body, region: &Region, usage: &Usage) -> Vec<Offer> {
        let whole = body.during[region.first()..=region.last()].iter().copied().max().unwrap_or(0);
        let whole = if usage.is_forced { u64::MAX } else { whole };
        let join = usage.passing + 2 * usage.sink;
        let floor = join.max(usage.held).max(usage.before);
        let stages = (floor < whole).then(|| Stages::of(self, source, body, region)).flatten();
        // The columns of a square image cost what its rows do.
        let is_repeat = |stages: &Stages| {
            stages.axis == 2
                && stages.wholes.iter().all(|whole| whole.shape.len() != 4 || whole.shape[1] == whole.shape[2])
                && stages.wholes[stages.sink].shape.len() == 4
        };
        let Some(stages) = stages.filter(|stages| !is_repeat(stages)) else { return Vec::new() };
        let mut offers = Vec::new();
        for (number, &style) in (0..).zip(&STYLES[..if stages.has_padding() { STYLES.len() } else { 1 }]) {
            // An offer that gains less than its tail costs is never part of the best rewrite.
            let mut least = whole;
            let mut misses = 0;
            for count in COUNTS {
                let Some((lengths, price)) = self.balance(&stages, body, usage, style, count) else { break };
                misses = if price.total() < least { 0 } else { misses + 1 };
                least = least.min(price.total());
                offers.extend((misses == 0).then(|| Offer {
                    pieces: count,
                    length: lengths.into_iter().max().unwrap_or(0),
                    style: number,
                    copies: count,
                    slices_copy: usage.slices_copy,
                    beside: usage.passing,
                    piece: price.peak().saturating_sub(usage.passing),
                    join,
                    work: price.work,
                    lasting: price.lasting,
                }));
                if misses > PATIENCE || floor + price.lasting >= least {
                    break;
                }
            }
        }
        offers
    }

    fn rewrite(&self, source: &Source, body: &Body, choices: &[Choice], revision: &mut Revision) -> Result<()> {
        let mut emitter = emit::Emitter::new(source, body, revision);
        let mut next = 0;
        for choice in choices {
            let lost = || err!(Graph, "a region cannot be cut as it was priced");
            let region = choice.region(source, body)?;
            let stages = Stages::of(self, source, body, &region).ok_or_else(lost)?;
            let style = STYLES[choice.offer.style as usize];
            let usage = Usage::of(source, body, &region, self.habits().slices_copy);
            let (lengths, _) = self.balance(&stages, body, &usage, style, choice.offer.pieces).ok_or_else(lost)?;
            emitter.keep((next..region.last()).filter(|&step| region.members.iter().all(|member| member.step != step)));
            emitter.add(&Pieces::new(&stages, style, &lengths).ok_or_else(lost)?)?;
            next = region.last() + 1;
        }
        emitter.keep(next..body.steps.len());
        emitter.finish();
        Ok(())
    }
}
