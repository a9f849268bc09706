//! TFLite files through the reader and the writer. Whatever is written opens again, and never needs more.

use super::draft::Choices;
use super::exercise::{SETTINGS, exercise, options};
use super::files::{open, settings_of};
use crate::format::tflite::{Stored, fuzz::generate};
use crate::shrink::ShrinkOptions;
use crate::{Bindings, ErrorKind, Model, PlanOptions};

/// Saves the model with a plan, and says what that stored.
fn save(model: &Model, options: &PlanOptions, is_edited: bool) -> Option<Stored> {
    let plan = model.plan(&Bindings::new(), options).ok()?;
    let report = match model.tflite_report(&plan) {
        Err(error) if error.kind() == ErrorKind::Plan => panic!("our own plan is refused: {error}"),
        report => report.ok()?,
    };
    let bytes = model.tflite_bytes(Some(&plan)).unwrap();
    let is_same = Some(&bytes) == model.contents.loaded.source.as_ref();
    assert_eq!(is_same, matches!(report.stored, Stored::Unchanged | Stored::AlreadyPlanned));
    assert!(is_edited || is_same || report.arena_change_bytes < 0, "{report:?}");
    let saved = match open(bytes) {
        Err(error) if error.kind() == ErrorKind::Limit => return None,
        saved => saved.unwrap(),
    };
    let outputs = |model: &Model| {
        let graph = model.graph().unwrap();
        Vec::from_iter(graph.root().output_values().map(|output| model.fact(output).unwrap().to_string()))
    };
    assert_eq!(saved.graph().unwrap().nodes.len(), model.graph().unwrap().nodes.len());
    assert_eq!(outputs(&saved), outputs(model));
    let again = saved.tflite_report(&saved.plan(&Bindings::new(), options).ok()?).ok()?;
    assert_eq!(again.stock_head_bytes, report.head_bytes);
    assert!(report.stored != Stored::Plan || again.stored == Stored::AlreadyPlanned);
    Some(report.stored)
}

/// A rewrite is only ever given if it needs less.
fn shrink(model: &Model, options: &PlanOptions, extra_work: Option<f64>) {
    let shrunk =
        match model.shrink(&Bindings::new(), options, &ShrinkOptions { extra_work, ..ShrinkOptions::default() }) {
            Err(error) if matches!(error.kind(), ErrorKind::Plan | ErrorKind::Graph) => {
                // The fault is ours unless the model could not be planned as it was.
                return assert!(model.plan(&Bindings::new(), options).is_err(), "shrinking breaks the model: {error}");
            }
            shrunk => shrunk.ok().filter(|shrunk| shrunk.unchanged.is_none()),
        };
    if let Some(shrunk) = shrunk {
        assert!(shrunk.model.tflite_report(&shrunk.plan).unwrap().arena_change_bytes < 0);
        save(&shrunk.model, options, true);
    }
}

fn check(bytes: Vec<u8>, settings: &[u8]) -> Option<Stored> {
    let model = open(bytes).ok().filter(|model| model.format() == crate::Format::Tflite)?;
    exercise(&model, settings);
    let graph = model.graph().ok()?;
    graph.root().values().iter().for_each(|&value| drop(model.tflite_quantization(value)));
    let choices = &mut Choices::new(settings);
    let usual = PlanOptions { effort: 0.001, ..model.default_plan_options().ok()? };
    let options = if choices.one_in(3) { options(graph, choices) } else { usual };
    let kept = graph.root().values().get(choices.below(graph.root().values().len()));
    if let Some(Ok(pruned)) = kept.map(|&kept| model.prune(&[graph[kept].name()])) {
        save(&pruned.model, &options, true);
    }
    if choices.one_in(2) {
        shrink(&model, &options, choices.pick(&[None, Some(0.0), Some(2.0)]));
    }
    save(&model, &options, false)
}

/// Any bytes as a file. Its checksum chooses the options.
pub(super) fn file(data: &[u8]) {
    check(data.into(), &settings_of(data));
}

fn generated(data: &[u8]) -> Option<Stored> {
    let mut choices = Choices::new(data);
    let settings = choices.take(SETTINGS);
    check(generate(choices.rest()).unwrap(), settings)
}

pub(super) fn network(data: &[u8]) {
    generated(data);
}

/// A generated file with a few bytes changed.
pub(super) fn damaged(data: &[u8]) {
    let mut choices = Choices::new(data);
    let changes = choices.take(9);
    let mut bytes = generate(choices.rest()).unwrap();
    for &[high, low, byte] in changes.as_chunks().0 {
        let place = usize::from(u16::from_be_bytes([high, low])) % bytes.len();
        bytes[place] = byte;
    }
    file(&bytes);
}

#[test]
fn generated_files_are_planned_reordered_and_left_alone() {
    let seen = std::cell::RefCell::new(Vec::new());
    crate::seeded::run(300, 500, |data| {
        seen.borrow_mut().extend(generated(data));
        damaged(data);
    });
    for stored in [Stored::Plan, Stored::Order, Stored::Unchanged, Stored::AlreadyPlanned] {
        assert!(seen.borrow().contains(&stored), "no file was {stored:?}");
    }
}
