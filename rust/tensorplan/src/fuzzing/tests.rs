//! Every target, briefly, on the same inputs each time.

use std::cell::Cell;

use super::draft::{Choices, Draft, positional};
use super::exercise::{SETTINGS, exercise};
use crate::{Arg, Bindings, DType, Expr, Fact, OpName, OutputRole, PlanOptions, seeded};

#[test]
fn every_target_passes_on_seeded_inputs() {
    use super::*;
    for target in [
        pt2,
        pickle,
        torchscript,
        expression,
        onnx,
        tflite,
        plan_json,
        sorter,
        class_tables,
        packer,
        plans,
        operators,
        schedule,
        save,
        shrink,
    ] {
        [0, 1, 40, 400].into_iter().for_each(|length| seeded::run(12, length, target));
    }
}

#[test]
fn most_generated_graphs_give_plans_and_all_of_those_pass_the_verifier() {
    let verified = Cell::new(0);
    seeded::run(400, 300, |data| {
        let (settings, graph) = data.split_at(SETTINGS);
        verified.set(verified.get() + exercise(&super::graphs::model(&mut Choices::new(graph)), settings).min(1));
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
    let mut draft = Draft::new(true);
    let x = draft.input(Fact::tensor(DType::Int64, [2]));
    let y = draft.node(OpName::new("", "SequenceConstruct", 21), vec![positional(Arg::Value(x))], 1)[0];
    let model = draft.finish(&[(OutputRole::User, y)]);
    let options = PlanOptions { caller_outputs: vec!["*".into()], ..PlanOptions::default() };
    assert_eq!(model.verify(&model.plan(&Bindings::new(), &options).unwrap()), Ok(()));
}

#[test]
fn a_result_that_may_be_its_sibling_keeps_what_that_may_be_alive() {
    let mut draft = Draft::new(false);
    let call = |draft: &mut Draft, name: &str, args: &[Arg], results: usize| {
        let values = draft.node(OpName::from_torch(name), args.iter().cloned().map(positional).collect(), results);
        values.into_iter().map(Arg::Value).collect::<Vec<_>>()
    };
    let [x, flag] = [Fact::tensor(DType::Float32, [16]), Fact::tensor(DType::Bool, [1])].map(|fact| draft.input(fact));
    let operand = call(&mut draft, "aten.sin.default", &[Arg::Value(x)], 1);
    let [then, otherwise] = [true, false].map(|twice| {
        draft.builder.open_block("branch", false).unwrap();
        let input = Arg::Value(draft.parameter());
        let made = call(&mut draft, "aten.cos.default", std::slice::from_ref(&input), 1).remove(0);
        Arg::Graph(draft.builder.close_block(vec![if twice { made.clone() } else { input }, made]).unwrap())
    });
    let pair =
        call(&mut draft, "higher_order.cond", &[Arg::Value(flag), then, otherwise, Arg::List(operand.into())], 2);
    let later = call(&mut draft, "aten.relu.default", &pair[1..], 1);
    let joined = call(&mut draft, "aten.cat.default", &[Arg::List([later[0].clone(), pair[1].clone()].into())], 1);
    let model = draft.finish(&[(OutputRole::User, joined[0].as_value().unwrap())]);
    let plan = model.plan(&Bindings::new(), &PlanOptions::default()).unwrap();
    assert_eq!(model.verify(&plan), Ok(()));
    assert_eq!(plan.buffers()[plan.placement("v2").unwrap().buffer().unwrap()].last, 3);
}

#[test]
fn a_node_without_results_is_checked_once_its_arguments_are_numbers() {
    for name in ["aten.unbind.int", "aten.unbind_copy.int"] {
        let mut draft = Draft::new(false);
        let axis = Fact::scalar(DType::Int64, draft.symbol("k"));
        let inputs = [Fact::tensor(DType::Float32, [8, 8]), axis].map(|fact| positional(Arg::Value(draft.input(fact))));
        draft.node(OpName::from_torch(name), inputs.into(), 0);
        let ranged = draft.finish(&[]).dynamic_plan(&Bindings::new().dim("k", 2..=5), &PlanOptions::default()).unwrap();
        assert_eq!(ranged.resolve(&Bindings::new().dim("k", 3)).unwrap_err().kind(), crate::ErrorKind::Shape);
    }
}

#[test]
fn a_dim_that_is_broadcast_at_one_size_changes_the_layout_there() {
    let mut draft = Draft::new(false);
    let (m, n) = (draft.symbol("m"), draft.symbol("n"));
    let overlapping = Fact::tensor(DType::Float32, [n, 7.into(), m]).with_strides([0, 1, 1].map(Expr::int), 0.into());
    let facts = [Fact::tensor(DType::Float32, [8]), overlapping];
    let inputs = facts.map(|fact| positional(Arg::Value(draft.input(fact))));
    let product = draft.node(OpName::from_torch("aten.mul.Tensor"), inputs.into(), 1)[0];
    let (model, ranges) =
        (draft.finish(&[(OutputRole::User, product)]), Bindings::new().dim("m", 1..=8).dim("n", 1..=8));
    let plan =
        model.dynamic_plan(&ranges, &PlanOptions::default()).unwrap().resolve(&Bindings::new().dim("m", 1).dim("n", 3));
    assert_eq!(model.verify(&plan.unwrap()), Ok(()));
}

#[test]
fn a_record_that_is_set_aside_over_a_range_counts_again_at_one_size() {
    let mut draft = Draft::new(false);
    let (n, pair) = (draft.symbol("n"), Fact::tensor(DType::Float32, [2, 64]));
    let x = draft.input(Fact::tensor(DType::Float32, [n, 64.into()]));
    let first_two = [Arg::Value(x), Arg::Int(0), Arg::Int(0), Arg::Int(2)].map(positional);
    let rows = draft.node(OpName::from_torch("aten.slice.Tensor"), first_two.into(), 1)[0];
    let y = draft.node(OpName::from_torch("aten.relu.default"), vec![positional(Arg::Value(rows))], 1)[0];
    draft.declare(rows, pair.clone());
    draft.declare(y, pair.with_strides([1, 2].map(Expr::int), 0.into()));
    let model = draft.finish(&[(OutputRole::User, y)]);
    let ranged = model.dynamic_plan(&Bindings::new().dim("n", 1..=8), &PlanOptions::default()).unwrap();
    assert_eq!(model.verify(&ranged.resolve(&Bindings::new().dim("n", 5)).unwrap()), Ok(()));
}

#[test]
fn a_size_that_overflows_at_all_but_one_end_of_its_range_is_refused() {
    let mut draft = Draft::new(true);
    let n = draft.symbol("n");
    let x = draft.input(Fact::tensor(DType::Bool, [i64::MAX.into(), n]));
    let y = draft.node(OpName::new("", "Not", 21), vec![positional(Arg::Value(x))], 1)[0];
    let (model, options) =
        (draft.finish(&[(OutputRole::User, y)]), PlanOptions { alignment: 4, ..PlanOptions::default() });
    let ranged = model.dynamic_plan(&Bindings::new().dim("n", 1..=5), &options);
    let refusal = ranged.and_then(|ranged| ranged.resolve(&Bindings::new().dim("n", 3))).unwrap_err();
    assert_eq!(refusal.kind(), crate::ErrorKind::Overflow);
}

#[test]
fn a_view_whose_record_contradicts_its_rule_is_refused() {
    let mut draft = Draft::new(false);
    let x = draft.input(Fact::tensor(DType::Float32, [2, 100]));
    let view = draft.node(OpName::from_torch("aten.alias.default"), vec![positional(Arg::Value(x))], 1)[0];
    draft.declare(view, Fact::tensor(DType::Float32, [100, 2]));
    let refusal = draft.finish(&[(OutputRole::User, view)]).plan(&Bindings::new(), &PlanOptions::default());
    assert_eq!(refusal.unwrap_err().kind(), crate::ErrorKind::Shape);
}

/// The choices make an `IF` whose branch has two `SVDF` operators, each with a variable of its own.
#[test]
fn the_planner_and_the_verifier_agree_on_the_variables_of_a_subgraph() {
    let choices = concat!(
        "0192995b4d8520ffca82a1cba17a744913d505ddfc11966d0bdfb8e4e6389a2def6f2c3c0af250757c92ff60418b9d541983122df9",
        "40abddf14edc22859679aaa080cf9218ffffffffffffffffffffffffffffffffffffffffffffffffffffff4691deba61677e39e0c9",
        "2f4a3782afca3a20ac5b6ec818ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffb9af75cac16a0000fe50",
    );
    let byte = |at: usize| u8::from_str_radix(&choices[at..at + 2], 16).unwrap();
    super::tflite(&(0..choices.len()).step_by(2).map(byte).collect::<Vec<_>>());
}
