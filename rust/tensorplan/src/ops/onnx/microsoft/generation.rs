//! Whole loops of text generation in one node. The kernel feeds its subgraphs itself: an encoder or a first decoder once,
//! and then the decoder for each token. The decoder is analysed on sizes that hold at every step.

use std::sync::Arc;

use super::{FLOAT, shaped};
use crate::ir::{Arg, BlockId, DType, Dims, Fact};
use crate::ops::onnx::row::Class::{Plain, Random};
use crate::ops::onnx::row::Type::{Is, LikeOr};
use crate::ops::onnx::row::{Row, Type, row};
use crate::ops::onnx::support::{at_least, dims};
use crate::ops::{Context, Operand, Outcome};
use crate::sym::Expr;

const IDS: Type = Is(DType::Int32);
/// That of either penalty.
const SCORES: Type = LikeOr(5, &LikeOr(6, &FLOAT));

/// The values of `model_type`, besides 1 for T5.
const GPT: i64 = 0;
const WHISPER: i64 = 2;

pub(super) const ROWS: &[Row] = &[
    row("GreedySearch", Plain, &[IDS], one_beam),
    row("Sampling", Random, &[IDS, FLOAT], one_beam),
    row("BeamSearch WhisperBeamSearch", Plain, &[IDS, SCORES, SCORES, FLOAT, SCORES], beam_search),
];

fn one_beam(cx: &mut Context) -> Outcome {
    let search = Search::of(cx, Expr::ONE)?;
    shaped(cx, 0, [&search.batch, &search.longest])?;
    shaped(cx, 1, [&search.batch, &vocabulary(cx)?])?;
    search.run(cx).map(drop)
}

fn beam_search(cx: &mut Context) -> Outcome {
    let beams = setting(cx, 3, &Expr::UNKNOWN)?;
    let returned = setting(cx, 4, &beams)?;
    let search = Search::of(cx, beams)?;
    let Search { batch, beams, prompt, longest } = &search;
    shaped(cx, 0, [batch, &returned, longest])?;
    shaped(cx, 1, [batch, &returned])?;
    shaped(cx, 2, [&(longest - prompt).max(0), batch, beams, &vocabulary(cx)?])?;
    shaped(cx, 4, [batch])?;
    let frames = search.run(cx)?;
    // Whisper's cross attention, for the heads that the input lists and the tokens that were made.
    if cx.has(12) {
        let [heads, _] = dims(cx, 12)?;
        let steps = cx.data_dependent(0, longest);
        shaped(cx, 3, [batch, &returned, &heads, &steps, &frames])?;
    }
    Ok(())
}

/// A count that is an input. Callers usually choose it for each run, and then it depends on data.
fn setting(cx: &mut Context, input: usize, most: &Expr) -> Outcome<Expr> {
    let given = cx.expr(input)?;
    Ok(if given.is_known() { given } else { cx.data_dependent(1, most) })
}

/// A size that the file states as a number. The names of a subgraph's dims do not mean what they do outside it.
fn stated(cx: &Context, value: Option<&Arg>, axis: usize) -> Expr {
    let dims = value.and_then(Arg::as_value).and_then(|value| cx.graph[value].declared.as_deref()?.shape());
    dims.and_then(|dims| dims.get(axis)?.as_int()).map_or(Expr::UNKNOWN, Expr::int)
}

fn vocabulary(cx: &Context) -> Outcome<Expr> {
    Ok(match cx.int_or("vocab_size", -1)? {
        size @ 1.. => size.into(),
        _ => stated(cx, cx.graph[cx.subgraph("decoder")?].outputs.first(), 2),
    })
}

/// Analyses a subgraph on the shape that `shape_of` gives each input by its name, and gives the shapes of its outputs.
fn feed(
    cx: &mut Context,
    block: BlockId,
    shape_of: impl Fn(&Context, &str, &Arg) -> Option<Dims>,
) -> Outcome<Vec<Option<Dims>>> {
    let operand = |input: &Arg| {
        let fact = input.as_value().map(|value| &cx.graph[value]).map(|value| Fact {
            shape: shape_of(cx, &value.name, input),
            ..Fact::unranked(value.declared.as_ref().and_then(|declared| declared.dtype))
        });
        Operand { fact: Arc::new(fact.unwrap_or_default()), memory: None }
    };
    let operands: Vec<Operand> = cx.graph[block].inputs.iter().map(operand).collect();
    Ok(cx.run(block, &operands, false)?.into_iter().map(|output| output.fact.shape.clone()).collect())
}

fn shape<const RANK: usize>(dims: [&Expr; RANK]) -> Dims {
    dims.into_iter().cloned().collect()
}

struct Search {
    batch: Expr,
    beams: Expr,
    /// The tokens that each sequence starts with.
    prompt: Expr,
    longest: Expr,
}

impl Search {
    fn of(cx: &mut Context, beams: Expr) -> Outcome<Self> {
        let input = at_least(cx, 0, 2)?;
        let prompt = match cx.int_or("model_type", GPT)? {
            GPT => input[1].clone(),
            WHISPER if cx.has(10) => dims(cx, 10).map(|[_, prompt]| prompt)?,
            _ => Expr::ONE,
        };
        Ok(Self { batch: input[0].clone(), beams, prompt, longest: setting(cx, 1, &Expr::UNKNOWN)? })
    }

    /// Analyses the subgraphs, and gives the length of what an encoder makes.
    fn run(&self, cx: &mut Context) -> Outcome<Expr> {
        let decoder = cx.subgraph("decoder")?;
        let most = (&self.longest - 2).max(0);
        // With no size of its own, the past is reached by a bound on the length that the caller chooses.
        let past = if most.is_data_dependent() { most } else { cx.data_dependent(0, most) };
        if cx.int_or("model_type", GPT)? != GPT {
            return self.translate(cx, decoder, &past);
        }
        let tokens = if cx.has("init_decoder") {
            self.continue_text(cx, cx.subgraph("init_decoder")?, &self.prompt, &Expr::ZERO)?;
            Expr::ONE
        } else {
            cx.data_dependent(1, self.prompt.max(1))
        };
        self.continue_text(cx, decoder, &tokens, &past).map(|()| Expr::UNKNOWN)
    }

    /// The length of a decoder's cache. One that is told how much of it is in use has room for the longest sequence.
    fn cache<'a>(&'a self, cx: &Context, decoder: BlockId, past: &'a Expr) -> &'a Expr {
        let is_told = cx.graph[decoder].input_values().any(|input| &*cx.graph[input].name == "past_sequence_length");
        if is_told { &self.longest } else { past }
    }

    /// The inputs that come with such a cache.
    fn bookkeeping(&self, name: &str) -> Option<Dims> {
        match name {
            "past_sequence_length" | "beam_width" => Some(shape([&Expr::ONE])),
            "cache_indirection" => Some(shape([&self.batch, &self.beams, &self.longest])),
            _ => None,
        }
    }

    /// A decoder alone, which takes `tokens` after `past` others.
    fn continue_text(&self, cx: &mut Context, decoder: BlockId, tokens: &Expr, past: &Expr) -> Outcome {
        let rows = &self.batch * &self.beams;
        let cache = self.cache(cx, decoder, past);
        let shape_of = |cx: &Context, name: &str, input: &Arg| match name {
            "input_ids" | "position_ids" => Some(shape([&rows, tokens])),
            "attention_mask" => Some(shape([&rows, &(past + tokens)])),
            _ => self.bookkeeping(name).or_else(|| {
                let [heads, size] = [2, 4].map(|axis| stated(cx, Some(input), axis));
                Some(shape([&2.into(), &rows, &heads, cache, &size]))
            }),
        };
        feed(cx, decoder, shape_of).map(drop)
    }

    /// An encoder, whose outputs end with keys and values for cross attention, and a decoder that gets them for each beam.
    fn translate(&self, cx: &mut Context, decoder: BlockId, past: &Expr) -> Outcome<Expr> {
        let source = cx.shape(0)?;
        let encoded = feed(cx, cx.subgraph("encoder")?, |_, name, _| {
            Some(if name == "decoder_input_ids" { shape([&self.batch, &self.prompt]) } else { source.clone() })
        })?;
        let size = |output: Option<&Option<Dims>>, axis: usize| {
            output.and_then(|dims| dims.as_ref()?.get(axis)).cloned().unwrap_or_default()
        };
        let [heads, frames, head_size] = [1, 2, 3].map(|axis| size(encoded.last(), axis));
        let rows = &self.batch * &self.beams;
        let cache = self.cache(cx, decoder, past);
        let shape_of = |cx: &Context, name: &str, input: &Arg| match name {
            "input_ids" if stated(cx, Some(input), 1) == 1 => Some(shape([&rows, &Expr::ONE])),
            "input_ids" => Some(shape([&rows, &(past + 1)])),
            "encoder_input_ids" | "encoder_attention_mask" => Some(shape([&rows, source.get(1)?])),
            "encoder_hidden_states" => Some(shape([&rows, &frames, &size(encoded.get(1), 2)])),
            _ if name.contains("_self_") => Some(shape([&rows, &heads, cache, &head_size])),
            _ if name.contains("_cross_") => Some(shape([&rows, &heads, &frames, &head_size])),
            _ => self.bookkeeping(name),
        };
        feed(cx, decoder, shape_of)?;
        Ok(frames)
    }
}
