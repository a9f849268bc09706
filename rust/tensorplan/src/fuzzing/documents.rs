//! Plans from strangers. Any text is read or refused, and what is read can be shown, verified and resolved.

use serde_json::Value;

use super::draft::Choices;
use super::exercise::{options, read_out, sizes};
use super::graphs;
use crate::format::pickle::fuzz::mutated;
use crate::{Model, Plan};

fn read(model: &Model, text: &str) {
    if let Ok(plan) = Plan::from_json(text) {
        read_out(&plan);
        drop(model.verify(&plan));
    }
    let Ok(dynamic) = model.load_dynamic_plan(text) else { return };
    for size in [1, 4] {
        // Nothing verifies a resolved plan before it is used, so no file may be able to make it unsafe.
        if let Ok(plan) = dynamic.resolve(&sizes(model.graph().unwrap(), || size.into())) {
            read_out(&plan);
            assert_eq!(model.verify(&plan), Ok(()), "{text}");
        }
    }
}

/// A model, and the JSON of a plan or dynamic plan for it.
fn valid(choices: &mut Choices) -> Option<(Model, String)> {
    let (is_dynamic, model) = (choices.one_in(2), graphs::model(choices));
    let graph = model.graph().unwrap();
    let options = options(graph, choices);
    let text = match is_dynamic {
        true => model.dynamic_plan(&sizes(graph, || (1..=5).into()), &options).ok()?.to_json(),
        false => model.plan(&sizes(graph, || 3.into()), &options).ok()?.to_json(),
    };
    Some((model, text))
}

pub(super) fn text(data: &[u8]) {
    read(&graphs::model(&mut Choices::new(&[])), &String::from_utf8_lossy(data));
}

pub(super) fn edited_text(data: &[u8]) {
    let mut choices = Choices::new(data);
    let edits = choices.take(4);
    let Some((model, text)) = valid(&mut choices) else { return };
    let edited = mutated(text.as_bytes(), &[b"9", b"-", b"0,", b"99999999999", b"e9"], edits);
    read(&model, &String::from_utf8_lossy(&edited));
}

/// Changes one part, mostly to another of its type, so that the text is still read.
fn change(mut part: &mut Value, edits: &mut Choices) {
    fn weight(value: &Value) -> usize {
        let below =
            value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|map| map.values()));
        1 + below.map(weight).sum::<usize>()
    }
    let mut place = edits.below(weight(part));
    while place > 0 {
        place -= 1;
        let children: Vec<_> = match part {
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(fields) => fields.values_mut().collect(),
            _ => return,
        };
        let holds = |child: &&mut Value| place.checked_sub(weight(child)).map(|rest| place = rest).is_none();
        part = children.into_iter().find(holds).unwrap();
    }
    match (&mut *part, edits.below(8)) {
        (_, 7) => *part = Value::Null,
        (Value::Number(_), 6) => *part = edits.pick(&[u64::MAX, u32::MAX.into(), 64, 128]).into(),
        (Value::Number(_) | Value::Null, _) => *part = edits.number().into(),
        (Value::Bool(value), _) => *value = !*value,
        (Value::String(text), _) => *text = edits.word("v1 v2 v3 v5 n m arena input weight load fuse bool é").into(),
        (Value::Array(items), 0..3) => items.extend(items.first().cloned()),
        (Value::Array(items), 3..5) => items.reverse(),
        (Value::Array(items), _) => drop(items.pop()),
        (Value::Object(fields), _) => {
            let gone = fields.keys().nth(edits.below(fields.len())).cloned();
            fields.retain(|key, _| Some(key) != gone.as_ref());
        }
    }
}

pub(super) fn edited_fields(data: &[u8]) {
    let mut choices = Choices::new(data);
    let edits = &mut Choices::new(choices.take(16));
    let Some((model, text)) = valid(&mut choices) else { return };
    let mut document: Value = serde_json::from_str(&text).unwrap();
    for _ in 0..=edits.below(3) {
        change(&mut document, edits);
    }
    read(&model, &document.to_string());
}
