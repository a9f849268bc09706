//! The checks that the targets in `fuzz/` run, and that `cargo test` runs briefly. Each takes any bytes and panics only
//! where a promise is broken. Where a target has several checks, the first byte picks one.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a panic is how a check reports")]

mod documents;
mod draft;
mod exercise;
mod files;
mod graphs;
mod hostile;
mod saving;
mod shrinking;
#[cfg(test)]
mod tests;
mod tflite;

use crate::format::{onnx, pickle, pt2, torchscript};
use crate::{class, order, pack, sym};

fn one_of(data: &[u8], checks: &[fn(&[u8])]) {
    if let Some((&first, rest)) = data.split_first() {
        checks[usize::from(first) % checks.len()](rest);
    }
}

/// A `.pt2` archive, as bytes or by its contents, through to a verified plan.
pub fn pt2(data: &[u8]) {
    let whole = |data: &[u8]| {
        pt2::fuzz::file(data);
        files::file(data);
    };
    let generated = |data: &[u8]| {
        pt2::fuzz::contents(data);
        files::file(&pt2::fuzz::generate(data));
    };
    one_of(data, &[whole, files::entries, files::tampered, generated]);
}

/// A pickle, by itself or in a checkpoint.
pub fn pickle(data: &[u8]) {
    one_of(data, &[pickle::fuzz::pickle, files::entries]);
}

/// TorchScript's class text and the objects that it describes.
pub fn torchscript(data: &[u8]) {
    one_of(data, &[torchscript::fuzz::torchscript, files::entries]);
}

/// Expression text, the algebra, and guard text in an archive.
pub fn expression(data: &[u8]) {
    let guard = |data: &[u8]| files::file(&pt2::fuzz::with_guard(&String::from_utf8_lossy(data)));
    one_of(data, &[sym::fuzz::expression_text, sym::fuzz::expression_algebra, guard]);
}

/// An ONNX file, as bytes or generated, through to a verified plan.
pub fn onnx(data: &[u8]) {
    let whole = |data: &[u8]| {
        onnx::fuzz::file(data);
        files::file(data);
    };
    let generated = |data: &[u8]| {
        onnx::fuzz::model(data);
        files::file(&onnx::fuzz::generate(data));
    };
    one_of(data, &[whole, generated, files::tampered]);
}

/// A TFLite file, as bytes, generated or damaged, through to a saved plan.
pub fn tflite(data: &[u8]) {
    one_of(data, &[tflite::file, tflite::network, tflite::damaged]);
}

/// The JSON of plans and dynamic plans, read and then used with a small model.
pub fn plan_json(data: &[u8]) {
    one_of(data, &[documents::text, documents::edited_text, documents::edited_fields]);
}

/// The topological sorter, the scheduler and its proofs.
pub fn sorter(data: &[u8]) {
    one_of(data, &[order::fuzz::sorter, order::fuzz::scheduler, order::fuzz::proofs]);
}

/// Class types and their slot tables.
pub fn class_tables(data: &[u8]) {
    class::fuzz::class_tables(data);
}

/// The packer and its CSV.
pub fn packer(data: &[u8]) {
    use pack::fuzz::{csv, packing, placement_order, planted, pruning};
    one_of(data, &[packing, planted, pruning, placement_order, csv]);
}

/// Valid graphs under any options. Every static and every resolved plan must pass the verifier.
pub fn plans(data: &[u8]) {
    let mut choices = draft::Choices::new(data);
    let settings = choices.take(exercise::SETTINGS);
    exercise::exercise(&graphs::model(&mut choices), settings);
}

/// Any operator in the tables, on arguments that may make no sense.
pub fn operators(data: &[u8]) {
    let mut choices = draft::Choices::new(data);
    exercise::exercise(&hostile::model(&mut choices), choices.take(exercise::SETTINGS));
}

/// Bare graphs, held to their verifier and to brute force.
pub fn schedule(data: &[u8]) {
    use crate::schedule::fuzz::{damaged, large, small};
    one_of(data, &[small, large, damaged]);
}

/// Whatever loads or is built, edited or not, saved and opened again.
pub fn save(data: &[u8]) {
    let zipped = |data: &[u8]| saving::file(&files::zip_of(data));
    let generated_onnx = |data: &[u8]| saving::file(&onnx::fuzz::generate(data));
    let generated_pt2 = |data: &[u8]| saving::file(&pt2::fuzz::generate(data));
    one_of(data, &[saving::file, zipped, generated_onnx, generated_pt2, saving::built]);
}

/// Generated graphs, rewritten to run in pieces as the search or the input chooses.
pub fn shrink(data: &[u8]) {
    one_of(data, &[shrinking::matrices, shrinking::windows]);
}
