//! Every target, briefly, on the same inputs each time.

use std::cell::Cell;

use super::draft::Choices;
use super::exercise::{SETTINGS, exercise};
use crate::seeded;

#[test]
fn every_target_passes_on_seeded_inputs() {
    use super::*;
    for target in
        [pt2, pickle, torchscript, expression, onnx, plan_json, sorter, class_tables, packer, plans, operators]
    {
        [0, 1, 40, 400].into_iter().for_each(|length| seeded::run(12, length, target));
    }
}

#[test]
fn most_generated_graphs_give_plans_and_all_of_those_pass_the_verifier() {
    let verified = Cell::new(0);
    seeded::run(400, 300, |data| {
        let (settings, graph) = data.split_at(SETTINGS);
        verified.set(verified.get() + exercise(&super::graphs::model(&mut Choices::new(graph)), settings, true).min(1));
    });
    assert!(verified.get() > 200, "{} of 400 were planned", verified.get());
}

#[test]
fn no_arguments_make_a_rule_panic() {
    seeded::run(3000, 200, super::operators);
}

#[test]
fn no_damaged_plan_panics_or_resolves_to_an_unsafe_one() {
    seeded::run(200, 200, super::documents::edited_fields);
}

#[test]
fn a_sequence_that_the_caller_would_own_has_a_home() {
    use super::draft::{Draft, positional};
    use crate::{Arg, Bindings, DType, Fact, OpName, OutputRole, PlanOptions};
    let mut draft = Draft::new(true);
    let x = draft.input(Fact::tensor(DType::Int64, [2]));
    let y = draft.node(OpName::new("", "SequenceConstruct", 21), vec![positional(Arg::Value(x))], 1)[0];
    let model = draft.finish(&[(OutputRole::User, y)]);
    let options = PlanOptions { caller_outputs: vec!["*".into()], ..PlanOptions::default() };
    assert_eq!(model.verify(&model.plan(&Bindings::new(), &options).unwrap()), Ok(()));
}
