//! Ways to take a file through a whole model: as it is, by the contents of its zip, and with its graph tampered with.

use std::io::{Cursor, Write};
use std::sync::Arc;

use super::draft::{Choices, limits, tensor};
use super::exercise::{SETTINGS, exercise};
use crate::format::read_bytes;
use crate::ir::{Arg, DType, Graph};
use crate::{Expr, LoadOptions, Model};

/// How many bytes say how to tamper with a graph.
const EDITS: usize = 24;

pub(super) fn open(bytes: impl AsRef<[u8]> + Send + 'static) -> crate::Result<Model> {
    Model::from_bytes(bytes, &LoadOptions { limits: limits(), ..LoadOptions::default() })
}

/// Any bytes as a file. Its checksum chooses the options and sizes, so that a real file is a valid input as it is.
pub(super) fn file(data: &[u8]) {
    let Ok(model) = open(data.to_vec()) else { return };
    exercise(&model, &settings_of(data));
}

pub(super) fn settings_of(file: &[u8]) -> Vec<u8> {
    let checksum = crc32fast::hash(file);
    (0..SETTINGS as u32).map(|turn| checksum.rotate_right(turn) as u8).collect()
}

/// Any bytes as the contents of an archive.
pub(super) fn entries(data: &[u8]) {
    file(&zip_of(data));
}

/// A valid zip around any contents. Each entry is its name, a line break and its bytes, and ends with the byte 0xFE.
pub(super) fn zip_of(data: &[u8]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::STORE);
    for entry in data.split(|&byte| byte == 0xFE) {
        let mut parts = entry.splitn(2, |&byte| byte == b'\n');
        let (Some(name), Some(contents)) = (parts.next(), parts.next()) else { continue };
        if name.len() < 256 && zip.start_file(format!("archive/{}", String::from_utf8_lossy(name)), stored).is_ok() {
            zip.write_all(contents).unwrap();
        }
    }
    zip.finish().unwrap().into_inner()
}

/// Settings, edits and then a file. The edits put numbers in its graph that a change of a few bytes could not, since
/// they would change the lengths of the fields around them.
pub(super) fn tampered(data: &[u8]) {
    let mut choices = Choices::new(data);
    let (settings, mut edits) = (choices.take(SETTINGS), Choices::new(choices.take(EDITS)));
    let Ok(mut loaded) = read_bytes(choices.rest().to_vec().into(), None, &limits()) else { return };
    let Some(program) = &mut loaded.program else { return };
    for _ in 0..=edits.below(3) {
        if edits.one_in(2) {
            change_value(&mut program.graph, &mut edits)
        } else {
            change_node(&mut program.graph, &mut edits)
        };
    }
    exercise(&Model::new(loaded, None, limits()), settings);
}

fn change_node(graph: &mut Graph, edits: &mut Choices) -> Option<()> {
    let node = graph.nodes.iter().nth(edits.below(graph.nodes.len()))?.0;
    let arguments = graph.nodes[node].arguments.iter_mut().map(|argument| &mut argument.arg);
    let mut literals: Vec<_> =
        arguments.filter(|arg| matches!(arg, Arg::Int(_) | Arg::Float(_) | Arg::List(_))).collect();
    let place = edits.below(literals.len());
    match literals.get_mut(place)? {
        Arg::List(items) if items.iter().all(|item| matches!(item, Arg::Int(_))) => {
            let (mut changed, place) = (items.to_vec(), edits.below(items.len() + 1));
            let end = (place + edits.below(3)).min(items.len());
            changed.splice(place..end, (!edits.one_in(4)).then(|| Arg::Int(edits.number())));
            *items = changed.into();
        }
        Arg::Int(value) => *value = edits.number(),
        Arg::Float(value) => *value = edits.pick(&[0.0, -1.0, 1e300, 1e-300, f64::NAN, f64::INFINITY]),
        _ => {}
    }
    Some(())
}

/// Changes a dim of an input, or makes it a constant of any numbers.
fn change_value(graph: &mut Graph, edits: &mut Choices) -> Option<()> {
    let value = graph.root().inputs.get(edits.below(graph.root().inputs.len()))?.as_value()?;
    let value = &mut graph.values[value];
    let fact = Arc::make_mut(value.declared.as_mut()?);
    let count = fact.numel().as_int().filter(|count| (0..=8).contains(count));
    if let (Some(dtype @ (DType::Int64 | DType::Float32)), Some(count)) = (fact.dtype, count)
        && value.weight.is_some()
    {
        let elements: Vec<_> = (0..count).map(|_| edits.number()).collect();
        (value.weight, value.constant) = (Some(tensor(dtype, &fact.static_shape()?, &elements)), true);
    } else if value.weight.is_none() {
        let shape = fact.shape.as_mut()?;
        let axis = edits.below(shape.len());
        *shape.get_mut(axis).filter(|dim| dim.as_int().is_some())? = Expr::int(edits.number().max(0));
    }
    Some(())
}
