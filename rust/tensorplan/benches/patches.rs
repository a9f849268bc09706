//! The time of a batch of 1,000 patches on a graph of 100,000 nodes, over that of one analysis of the graph.

use std::time::Instant;

use tensorplan::edit::{Builder, NodeSpec};
use tensorplan::{Arg, DType, Expr, Fact, Model, Result, ValueId, WeightKind};

const NODES: usize = 100_000;
const PATCHES: usize = 1_000;
const ROUNDS: usize = 7;

fn node(op: &str, inputs: &[ValueId]) -> NodeSpec {
    inputs.iter().fold(NodeSpec::new(op), |node, &input| node.arg(Arg::Value(input)))
}

/// Residual layers of four nodes each, with the names of their activations.
fn layers() -> Result<(Model, Vec<String>)> {
    let mut builder = Builder::onnx(21);
    let mut x = builder.input("x", &Fact::tensor(DType::Float32, [Expr::symbol("b"), Expr::symbol("n"), 64.into()]))?;
    let weight = builder.meta_weight("w", DType::Float32, &[64, 64], WeightKind::Parameter)?;
    let mut names = Vec::new();
    for _ in 0..NODES / 4 {
        let product = builder.call(node("MatMul", &[x, weight]))?[0];
        let active = builder.call(node("Relu", &[product]))?[0];
        let sum = builder.call(node("Add", &[x, active]))?[0];
        x = builder.call(node("Softmax", &[sum]))?[0];
        names.push(builder.value(active)?.name().into());
    }
    Ok((builder.build(&[x])?, names))
}

fn patched(model: &Model, names: &[String]) -> Result<Model> {
    let mut patch = model.patch()?;
    for name in names.iter().step_by(names.len() / PATCHES) {
        let old = patch.find(name)?;
        let new = patch.call(node("Tanh", &[old]))?[0];
        patch.replace_all_uses(old, new)?;
    }
    patch.apply()
}

fn seconds<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    work().map(|_result| start.elapsed().as_secs_f64())
}

fn main() -> Result<()> {
    let (model, names) = layers()?;
    let mut ratios = Vec::new();
    for _ in 0..ROUNDS {
        ratios.push(seconds(|| patched(&model, &names))? / seconds(|| model.inferred_facts())?);
    }
    ratios.sort_by(f64::total_cmp);
    println!("{PATCHES} patches on {NODES} nodes over one analysis: {:.2}", ratios[ROUNDS / 2]);
    Ok(())
}
