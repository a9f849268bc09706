//! Shrinking may find nothing to do, but what it gives plans and verifies wherever the original does, with the same
//! shapes for its outputs.

use super::draft::{Choices, tensor};
use super::exercise::{SETTINGS, sizes};
use crate::edit::{Builder, NodeSpec};
use crate::shrink::{Forced, ShrinkOptions};
use crate::{Arg, DType, ErrorKind, Expr, Fact, Model, Plan, PlanOptions, Result, ValueId};

/// Settings, and then the choices that make a graph of matrices, with writes, draws and subgraphs.
pub(super) fn matrices(data: &[u8]) {
    let mut choices = Choices::new(data);
    let settings = choices.take(SETTINGS);
    check(&super::graphs::model(&mut choices), settings);
}

/// Settings, and then the choices that make a stack of windows along one axis.
pub(super) fn windows(data: &[u8]) {
    let mut choices = Choices::new(data);
    let settings = choices.take(SETTINGS);
    if let Ok(model) = stack(&mut choices) {
        check(&model, settings);
    }
}

fn list(numbers: &[i64]) -> Arg {
    Arg::List(numbers.iter().copied().map(Arg::Int).collect())
}

/// A convolution, a transposed one or a padding, with any stride, dilation and ends.
fn window(x: ValueId, is_onnx: bool, choices: &mut Choices) -> NodeSpec {
    let [kernel, stride, dilation] = [5, 3, 2].map(|most| 1 + choices.below(most) as i64);
    let [before, after] =
        [(); 2].map(|()| if choices.one_in(16) { choices.extreme() } else { choices.below(3) as i64 });
    let weight = Arg::Tensor(tensor(DType::Float32, &[2, 2, kernel], &vec![1; 4 * kernel as usize]));
    let call = |op: &str| NodeSpec::new(op).arg(Arg::Value(x));
    match (is_onnx, choices.below(3)) {
        (true, 2) => call("Pad").arg(Arg::Tensor(tensor(DType::Int64, &[6], &[0, 0, before, 0, 0, after]))),
        (true, kind) => call(["Conv", "ConvTranspose"][kind])
            .arg(weight)
            .keyword("strides", list(&[stride]))
            .keyword("dilations", list(&[dilation]))
            .keyword("pads", list(&[before, after])),
        (false, 2) => call("aten.constant_pad_nd.default").arg(list(&[before, after])),
        (false, kind) => call(["aten.conv1d.default", "aten.conv_transpose1d.default"][kind])
            .arg(weight)
            .keyword("stride", list(&[stride]))
            .keyword("dilation", list(&[dilation]))
            .keyword("padding", list(&[before])),
    }
}

fn stack(choices: &mut Choices) -> Result<Model> {
    let is_onnx = choices.one_in(2);
    let mut builder = if is_onnx { Builder::onnx(choices.pick(&[21, 11, 13])) } else { Builder::aten() };
    let length = if choices.one_in(3) { 24.into() } else { Expr::symbol("length") };
    let mut x = builder.input("x", &Fact::tensor(DType::Float32, [Expr::symbol("batch"), 2.into(), length]))?;
    for _ in 0..=choices.below(4) {
        x = builder.call(window(x, is_onnx, choices))?[0];
    }
    builder.build(&[x])
}

fn request(model: &Model, choices: &mut Choices) -> Option<ShrinkOptions> {
    let graph = model.graph().ok()?;
    let results: Vec<_> = graph.root().nodes.iter().rev().flat_map(|&node| graph[node].results()).collect();
    let mut options = ShrinkOptions::default();
    match choices.below(8) {
        0 => options.extra_work = Some(100.0),
        1 => options.budget = Some(1 << choices.below(14)),
        levels => {
            for _ in 0..=levels / 6 {
                let result = graph[*results.get(choices.below(results.len()))?].name().into();
                let pieces = 2 + choices.below(3) as i64;
                options.forced.push(Forced { result, axis: choices.below(3), pieces, looped: choices.one_in(2) });
            }
        }
    }
    Some(options)
}

/// The dims of all outputs, each with the most that it can be.
fn output_dims(model: &Model, plan: &Plan) -> Vec<(i64, i64)> {
    let graph = model.graph().unwrap();
    let placed = graph.root().output_values().filter_map(|output| plan.placement(graph[output].name()));
    placed.flat_map(|placed| placed.shape().iter().copied().zip(placed.max_shape().iter().copied())).collect()
}

/// Gives whether the model was rewritten.
fn check(model: &Model, settings: &[u8]) -> bool {
    let choices = &mut Choices::new(settings);
    let planning = PlanOptions { effort: 0.0, ..PlanOptions::default() };
    let graph = model.graph().unwrap();
    let given = sizes(graph, || 24.into());
    let Some(options) = request(model, choices).filter(|_| model.plan(&given, &planning).is_ok()) else { return false };
    let shrunk = match model.shrink(&given, &planning, &options) {
        Ok(shrunk) if shrunk.unchanged.is_none() => shrunk,
        Err(error) if matches!(error.kind(), ErrorKind::Plan | ErrorKind::Graph | ErrorKind::Cycle) => {
            panic!("the rewrite is not valid: {error}\n{options:?}\n{}", super::exercise::listing(model))
        }
        _ => return false,
    };
    for _ in 0..3 {
        let at = sizes(graph, || choices.pick(&[1, 2, 3, 7, 25, 100]).into());
        let Ok(before) = model.plan(&at, &planning) else { continue };
        let context = || format!("{options:?}\n{at:?}\n{}", super::exercise::listing(model));
        let after = shrunk.model.plan(&at, &planning).unwrap_or_else(|error| panic!("no plan: {error}\n{}", context()));
        assert_eq!(shrunk.model.verify(&after), Ok(()), "{}", context());
        assert_eq!(output_dims(&shrunk.model, &after), output_dims(model, &before), "{}", context());
        assert!(after.unbounded().len() <= before.unbounded().len(), "the plan is not complete: {}", context());
    }
    true
}

#[test]
fn many_generated_graphs_are_rewritten_and_all_of_those_keep_their_shapes() {
    let rewritten = std::cell::Cell::new(0);
    crate::seeded::run(60, 200, |data| {
        let (settings, choices) = data.split_at(SETTINGS);
        let models =
            stack(&mut Choices::new(choices)).into_iter().chain([super::graphs::model(&mut Choices::new(choices))]);
        rewritten.set(rewritten.get() + models.filter(|model| check(model, settings)).count());
    });
    assert!(rewritten.get() > 15, "{} of 120 were rewritten", rewritten.get());
}
