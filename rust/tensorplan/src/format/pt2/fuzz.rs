//! Fuzzing of the `.pt2` reader. Any bytes give a model or an error, and a model is consistent with itself.

use arbitrary::Unstructured;
use serde_json::{Value, json};

use super::sample;
use crate::format::read_bytes;
use crate::ir::Signature;
use crate::limits::Limits;

const NUMBERS: [i64; 12] = [0, 1, 2, 3, 4, 7, 13, -1, 1 << 31, 1 << 62, i64::MAX, i64::MIN];
const TEXTS: [&str; 14] = [
    "",
    "x",
    "z",
    "n",
    "p_w",
    "tensor_0",
    "meta",
    "u0",
    "2*s0 + s1",
    "Pow(Symbol('s0'), Integer(70))",
    "Mod(s0, 0)",
    "L['x'].stride()[9] > L['flat_args'][0].size()[0]",
    "torch.ops.higher_order.cond",
    "torch.ops.aten.squeeze.default",
];

/// The JSON pointer of every part of `value`.
fn pointers(value: &Value, path: &str, found: &mut Vec<String>) {
    found.push(path.into());
    match value {
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, item)| pointers(item, &format!("{path}/{at}"), found))
        }
        Value::Object(fields) => fields.iter().for_each(|(key, item)| pointers(item, &format!("{path}/{key}"), found)),
        _ => {}
    }
}

/// Changes one part, mostly to another of its type, so that the JSON still parses.
fn damage(root: &mut Value, source: &mut Unstructured<'_>) -> arbitrary::Result<()> {
    let mut all = Vec::new();
    pointers(root, "", &mut all);
    let other = root.pointer(source.choose(&all)?).cloned().unwrap_or_default();
    let Some(part) = root.pointer_mut(source.choose(&all)?) else { return Ok(()) };
    match (&mut *part, source.int_in_range(0..=7)?) {
        (_, 0) => *part = other,
        (Value::Bool(value), _) => *value = !*value,
        (Value::Number(_), _) => *part = json!(source.choose(&NUMBERS)?),
        (Value::String(text), 1) => *text = source.arbitrary()?,
        (Value::String(text), _) => *text = (*source.choose(&TEXTS)?).into(),
        (Value::Array(items), 1..4) => items.extend(source.choose(items).ok().cloned()),
        (Value::Array(items), 4) => items.reverse(),
        (Value::Array(items), _) => drop(items.pop()),
        (Value::Object(fields), _) => drop(fields.shift_remove(&source.choose_iter(fields.keys())?.clone())),
        (Value::Null, _) => {}
    }
    Ok(())
}

/// A valid zip with doubtful contents. Data that begins with `{` is the graph's JSON and then the two configs, apart
/// by zero bytes. Any other data says how to damage a small valid program.
pub(crate) fn generate(data: &[u8]) -> Vec<u8> {
    if data.starts_with(b"{") {
        let mut parts = data.splitn(3, |&byte| byte == 0);
        let mut next = || parts.next().unwrap_or(sample::NO_CONSTANTS);
        return sample::pack(next(), next(), next(), false);
    }
    let mut source = Unstructured::new(data);
    let mut parts = json!([sample::program(), sample::weights_config()]);
    for _ in 0..source.int_in_range(0..=4).unwrap_or(0) {
        if damage(&mut parts, &mut source).is_err() {
            break;
        }
    }
    let graph = sample::spaced(&parts[0]);
    let weights = parts[1].to_string();
    sample::pack(graph.as_bytes(), weights.as_bytes(), sample::NO_CONSTANTS, source.arbitrary().unwrap_or(false))
}

/// The small valid program, with `guard` as the text of its guard.
pub(crate) fn with_guard(guard: &str) -> Vec<u8> {
    let mut program = sample::program();
    program["guards_code"] = json!([guard]);
    sample::archive(&program)
}

/// Reads any bytes as a whole file.
pub(crate) fn file(data: &[u8]) {
    let limits = Limits { inflated_bytes: 1 << 24, ..Limits::default() };
    let Ok(loaded) = read_bytes(data.to_vec().into(), None, &limits) else { return };
    for (_, weight) in loaded.weights.iter() {
        let tensor = &weight.tensor;
        let span = weight.tensor.byte_range();
        let Ok(bytes) = tensor.data() else { continue };
        assert_eq!(bytes.len() as u64, span.end - span.start);
        if let Some(place) = tensor.file_range() {
            assert_eq!(data.get(place.start as usize..place.end as usize), Some(&bytes[..]));
        }
    }
    drop(loaded.module_tree(loaded.program.as_ref().map(|program| &program.graph), &limits));
    if let Some(program) = loaded.program {
        assert_eq!(program.signature.lint_graph(&program.graph), Ok(()));
        let json = program.signature.to_json();
        assert_eq!(Signature::from_json(&json).map(|again| again.to_json()), Ok(json));
        assert!(program.signature.to_string().starts_with("inputs"));
    }
}

/// Reads the archive that [`generate`] makes.
pub(crate) fn contents(data: &[u8]) {
    file(&generate(data));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_contents_give_a_model_or_an_error() {
        crate::seeded::run(400, 40, contents);
    }

    #[test]
    fn a_damaged_zip_gives_a_model_or_an_error() {
        let valid = generate(&[]);
        crate::seeded::run(1000, 12, |data| {
            let mut bytes = valid.clone();
            for change in data.chunks_exact(3) {
                // Most changes fall in the directory, at the end.
                let back = usize::from(u16::from_le_bytes([change[0], change[1]])) % 700;
                bytes[valid.len() - 1 - back] = change[2];
            }
            file(&bytes);
        });
    }
}
