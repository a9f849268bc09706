//! Saving may be refused, but a file that is written opens again as the same model.

use super::draft::Choices;
use super::exercise::{SETTINGS, options, sizes};
use super::files::{open, settings_of};
use crate::{Model, PlanOptions};

/// Any bytes as a file.
pub(super) fn file(data: &[u8]) {
    if let Ok(model) = open(data.to_vec()) {
        round_trip(&model, &settings_of(data));
    }
}

/// Settings, and then the choices that make a valid graph.
pub(super) fn built(data: &[u8]) {
    let mut choices = Choices::new(data);
    let settings = choices.take(SETTINGS);
    round_trip(&super::graphs::model(&mut choices), settings);
}

fn edited(model: &Model, choices: &mut Choices) -> Option<Model> {
    let graph = model.graph().ok()?;
    let mut name = || graph.values.iter().nth(choices.below(graph.values.len())).map(|(_, value)| value.name());
    let (first, second) = (name()?, name()?);
    let fixed = || model.fix_sizes(&sizes(graph, || 4.into()));
    let result = match choices.below(8) {
        0 => model.rename(first, "renamed"),
        1 => model.replace_all_uses(first, second),
        2 => model.prune(&[first, second]).map(|pruned| pruned.model),
        3 => fixed(),
        4 => fixed().and_then(|fixed| fixed.fold_shapes()),
        _ => return None,
    };
    result.ok()
}

/// Gives whether a file was written.
fn round_trip(opened: &Model, settings: &[u8]) -> bool {
    let choices = &mut Choices::new(settings);
    let edit = edited(opened, choices);
    let model = edit.as_ref().unwrap_or(opened);
    let Ok(graph) = model.graph() else { return false };
    let at = sizes(graph, || 4.into());
    let plan = model.plan(&at, &options(graph, choices)).ok().filter(|_| choices.one_in(2));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved");
    if model.save(&path, plan.as_ref()).is_err() {
        assert_eq!(folder.path().read_dir().unwrap().count(), 0, "a refusal leaves a file");
        return false;
    }
    let bytes = std::fs::read(&path).unwrap();
    let again = open(bytes.clone()).unwrap_or_else(|error| panic!("the saved file does not open: {error}"));
    let copy = again.graph().unwrap();
    let counts = |model: &Model| model.signature().map(|all| (all.inputs().len(), all.outputs().len()));
    assert_eq!(counts(&again), counts(model));
    let order: Vec<_> = match &plan {
        Some(plan) => plan.order().iter().map(|&position| graph.root().nodes[position as usize]).collect(),
        None => graph.root().sorted.clone(),
    };
    assert_eq!(order.len(), copy.root().nodes.len());
    for (&node, &saved) in order.iter().zip(&copy.root().nodes) {
        // The edited body of a function is saved as a function with a new name.
        let is_call = graph[node].arguments.iter().any(|given| &*given.name == "$body");
        assert!(is_call || graph.op(node).name == copy.op(saved).name, "{} is out of place", graph.describe(node));
    }
    if edit.is_none() && model.contents.original.is_some() {
        assert_same(model, &again, plan.is_none() && graph.blocks.iter().all(|(_, block)| block.nodes == block.sorted));
    }
    again.save(&path, None).unwrap_or_else(|error| panic!("the saved file cannot be saved: {error}"));
    assert!(std::fs::read(&path).unwrap() == bytes, "saving again changes the file");
    true
}

/// Compares an untouched model with its copy. Sizes from data are named after their nodes' places.
fn assert_same(model: &Model, again: &Model, in_place: bool) {
    assert_eq!(again.signature().map(|all| all.to_json()), model.signature().map(|all| all.to_json()));
    let weights = |model: &Model| {
        let all = model.weights().iter().map(|(_, weight)| (weight.tensor.shape().to_vec(), weight.tensor.data().ok()));
        let mut all: Vec<_> = all.collect();
        all.sort();
        all
    };
    assert_eq!(weights(again), weights(model));
    if in_place {
        let facts = |model: &Model| model.facts().map(|facts| facts.to_string()).map_err(|error| error.kind());
        assert_eq!(facts(again), facts(model));
        let at = sizes(model.graph().unwrap(), || 4.into());
        let options = PlanOptions { effort: 0.0, ..PlanOptions::default() };
        let plan = |model: &Model| model.plan(&at, &options).map(|plan| (plan.order().to_vec(), plan.to_csv())).ok();
        assert_eq!(plan(again), plan(model));
    }
}

#[test]
fn most_models_are_saved_and_all_of_those_open_again() {
    use crate::format::{onnx, pt2};
    let saved = std::cell::Cell::new(0);
    crate::seeded::run(60, 300, |data| {
        let (settings, choices) = data.split_at(SETTINGS);
        let opened = [onnx::fuzz::generate(choices), pt2::fuzz::generate(choices)].map(|file| open(file).ok());
        let models = opened.into_iter().flatten().chain([super::graphs::model(&mut Choices::new(choices))]);
        saved.set(saved.get() + models.filter(|model| round_trip(model, settings)).count());
    });
    assert!(saved.get() > 60, "{} of 180 were saved", saved.get());
}
