//! What a runtime does at load: open a model, plan it, and find the memory behind every argument and result.
//! `examples/loader.c` and `examples/loader.py` of the repository print the same lines.
//!
//!     cargo run --example loader -- examples/tiny_transformer.pt2

use std::process::ExitCode;

use tensorplan::{Arg, Bindings, Graph, Model, Plan, PlanOptions, Result, ValueId};

/// Where a value's bytes are. A size or other scalar has none.
fn locate(graph: &Graph, plan: &Plan, value: ValueId) -> Result<String> {
    let name = graph[value].name();
    let Some(placement) = plan.placement(name) else { return Ok(name.into()) };
    let place = match (graph[value].weight(), plan.offset_of(name)) {
        (Some(weight), _) if weight.has_data() => format!("weight of {} bytes", weight.data()?.len()),
        (_, Some(offset)) => format!("arena + {offset}"),
        _ => placement.place().name().into(),
    };
    Ok(format!("{name}: {}{:?} at {place}", placement.dtype(), placement.shape()))
}

fn describe(graph: &Graph, plan: &Plan, arg: &Arg) -> Result<String> {
    Ok(match arg {
        Arg::Value(value) => locate(graph, plan, *value)?,
        Arg::List(items) => {
            let items = items.iter().map(|item| describe(graph, plan, item)).collect::<Result<Vec<_>>>()?;
            format!("[{}]", items.join(", "))
        }
        Arg::None => "none".into(),
        Arg::Bool(flag) => flag.to_string(),
        Arg::Int(number) => number.to_string(),
        Arg::Float(number) => format!("{number:.6}"),
        Arg::Str(text) => text.to_string(),
        Arg::DType(dtype) => dtype.to_string(),
        Arg::Device(device) => device.to_string(),
        Arg::Layout(layout) => layout.name().into(),
        Arg::MemoryFormat(format) => format.name().into(),
        _ => "...".into(),
    })
}

fn load(path: &std::path::Path) -> Result<()> {
    let model = Model::open(path)?;
    // With no sizes given, they are those of the example that the model was exported with.
    let plan = model.plan(&Bindings::new(), &PlanOptions::default())?;
    model.verify(&plan)?;

    let graph = model.graph()?;
    for (step, &position) in plan.order().iter().enumerate() {
        let node = graph.root().nodes()[position as usize];
        println!("step {step}: {}", graph.op(node));
        for argument in graph[node].arguments() {
            println!("  {} = {}", argument.name, describe(graph, &plan, &argument.arg)?);
        }
        for &output in graph[node].outputs().iter().flatten() {
            println!("  -> {}", locate(graph, &plan, output)?);
        }
    }
    println!("arena: {} bytes", plan.arena_bytes());
    Ok(())
}

fn main() -> ExitCode {
    let Some(path) = std::env::args_os().nth(1) else {
        eprintln!("usage: loader MODEL");
        return ExitCode::from(2);
    };
    load(path.as_ref())
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
