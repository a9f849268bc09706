//! Asks of a model all that a user can. Any request may be refused, but every plan that is given passes the verifier.

use std::collections::BTreeSet;

use super::draft::Choices;
use crate::order::Policy;
use crate::{Bindings, Counted, ErrorKind, Graph, Model, Plan, PlanOptions, Result, Size, WeightNodes};

/// How many bytes choose the options and sizes.
pub(super) const SETTINGS: usize = 24;

pub(super) fn options(graph: &Graph, choices: &mut Choices) -> PlanOptions {
    let (root, step) = (graph.root(), choices.below(16));
    let ranks = Policy::Priority((0..root.nodes.len()).map(|position| (position * step % 17) as f64).collect());
    let worked = root.nodes.len().checked_sub(1 + choices.below(8)).map(|position| (position.to_string(), 100));
    PlanOptions {
        order: choices.pick(&[Policy::Memory, Policy::File, Policy::DepthFirst, Policy::LargestFirst, ranks]),
        effort: choices.pick(&[0.0, 0.001]),
        alignment: choices.pick(&[64, 1, 4, 4096]),
        in_place: choices.one_in(2),
        write_back: choices.one_in(2),
        weight_nodes: choices.pick(&[WeightNodes::Run, WeightNodes::Load, WeightNodes::Fuse]),
        caller_outputs: Vec::from_iter(choices.one_in(4).then(|| "*".into())),
        scratch: worked.filter(|_| choices.one_in(4)).into_iter().collect(),
        inputs_in_arena: choices.one_in(3),
        ..PlanOptions::default()
    }
}

/// Gives each symbol of the inputs a size.
pub(super) fn sizes(graph: &Graph, mut size: impl FnMut() -> Size) -> Bindings {
    let facts = graph.root().input_values().filter_map(|input| graph[input].declared.as_ref());
    let numbers = facts.flat_map(|fact| fact.shape().unwrap_or_default().iter().cloned().chain([fact.item()]));
    let mut names = BTreeSet::new();
    numbers.for_each(|number| names.extend(number.symbols().iter().map(|symbol| symbol.name.clone())));
    names.iter().fold(Bindings::new(), |all, name| all.dim(name, size()))
}

/// Calls everything that reads a plan.
pub(super) fn read_out(plan: &Plan) {
    drop((plan.items(), plan.live_bytes(), plan.to_csv(), plan.to_json()));
    plan.placements().for_each(|(name, _)| _ = plan.offset_of(name));
}

fn check(model: &Model, what: &str, plan: Result<Plan>) -> bool {
    let plan = match plan {
        Ok(plan) => plan,
        Err(error) if error.kind() == ErrorKind::Plan => panic!("{what} is refused as unsafe: {error}"),
        Err(_) => return false,
    };
    if let Err(error) = model.verify(&plan) {
        panic!("{what} fails: {error}\n{}\n{}", listing(model), plan.to_json());
    }
    assert!(plan.lower_bound_bytes() <= plan.peak_bytes() && plan.peak_bytes() <= plan.arena_bytes(), "{what}");
    true
}

/// Each dim that a shape program gives is that of a plan at the same sizes.
fn check_shape_program(model: &Model, sizes: &Bindings, options: &PlanOptions) {
    let Ok(shapes) = model.shape_program().and_then(|program| program.run(sizes)) else { return };
    let Ok(plan) = model.plan(sizes, options) else { return };
    for (name, dims) in shapes {
        let (Some(dims), Some(placed)) = (dims, plan.placement(&name)) else { continue };
        let agree = |(dim, &planned): (&Option<i64>, &i64)| dim.is_none_or(|dim| dim == planned || planned == -1);
        let same = dims.len() == placed.shape().len() && dims.iter().zip(placed.shape()).all(agree);
        assert!(same, "a shape program is wrong: {name} is {:?}, not {dims:?}\n{}", placed.shape(), listing(model));
    }
}

/// The graph as text, for the report of a failure.
pub(super) fn listing(model: &Model) -> String {
    let graph = model.graph().unwrap();
    let declared = graph.values.iter().filter_map(|(id, value)| {
        let fact = value.declared.as_ref()?;
        Some(format!("{}: {fact} {}", id.index(), fact.strides().map(crate::ir::show_dims).unwrap_or_default()))
    });
    let nodes = graph.nodes.iter().map(|(id, node)| {
        let arguments: Vec<_> = node.arguments.iter().map(|argument| (&argument.name, &argument.arg)).collect();
        format!("{:?}: {:?} = {}{arguments:?}\n", node.block, node.outputs, graph.op(id))
    });
    let outputs: Vec<_> = graph.blocks.iter().map(|(_, block)| &block.outputs).collect();
    format!("{:?}\n{}{outputs:?}", declared.collect::<Vec<_>>(), nodes.collect::<String>())
}

/// Gives the number of plans that were verified.
pub(super) fn exercise(model: &Model, settings: &[u8]) -> usize {
    let choices = &mut Choices::new(settings);
    model.weights().iter().for_each(|(_, weight)| drop(weight.tensor.data()));
    drop(model.module().map(|root| root.modules()));
    let Ok(graph) = model.graph() else { return 0 };
    let (request, options) = (choices.below(32), options(graph, choices));
    let mut point = || sizes(graph, || choices.pick(&[3, 2, 1, 4, 0, 5, 1, 2, 3, 1 << 31, 1 << 61]).into());
    let mut verified = 0;
    match request {
        0..14 => {
            let plan = model.plan(&if request < 4 { sizes(graph, || 3.into()) } else { point() }, &options);
            let plan = plan.or_else(|_| model.plan(&Bindings::new(), &options));
            if let Ok(plan) = &plan {
                read_out(plan);
                assert_eq!(Plan::from_json(&plan.to_json()).map(|again| again.to_json()), Ok(plan.to_json()));
            }
            verified += usize::from(check(model, "a static plan", plan));
        }
        14..26 => {
            let ranges = sizes(graph, || (request as i64 % 3..=5).into());
            let Ok(dynamic) = model.dynamic_plan(&ranges, &options) else { return 0 };
            let saved = model.load_dynamic_plan(&dynamic.to_json()).unwrap();
            for sizes in [point(), point()] {
                let offsets = |plan: Result<Plan>| plan.map(|plan| plan.offsets().to_vec());
                assert_eq!(offsets(dynamic.resolve(&sizes)), offsets(saved.resolve(&sizes)));
                verified += usize::from(check(model, "a resolved plan", dynamic.resolve(&sizes)));
            }
        }
        26..31 => {
            drop((model.inferred_facts(), model.written_inputs()));
            model.facts().iter().flat_map(|facts| facts.iter()).for_each(|(_, entry)| drop(entry.fact.to_string()));
            check_shape_program(model, &point(), &options);
        }
        _ => {
            let fit = model.fit(1 << 12, &sizes(graph, || "B".into()), Counted::default(), &options);
            verified += usize::from(check(model, "a fitted plan", fit.map(|fit| fit.plan)));
        }
    }
    verified
}
