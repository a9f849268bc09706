//! ONNX models: protobuf in, a graph and its weights out, and back. Reading copies no weight.

mod attributes;
mod external;
mod functions;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzz;
mod graph;
mod opsets;
mod proto;
mod provenance;
mod tensors;
mod types;
pub(crate) mod write;

use std::path::Path;

use bytes::Bytes;
use prost::Message;

use super::Loaded;
use crate::error::{Result, bail, ensure, err};
use crate::limits::Limits;

/// The argument in which a call holds its copy of a function's body.
const BODY: &str = "$body";

/// Reads the bytes of an ONNX file. `path` is where they came from, which external data is found beside.
pub(crate) fn read(bytes: &Bytes, path: Option<&Path>, limits: &Limits) -> Result<Loaded> {
    let (model, graph) = open(bytes)?;
    let mut loaded = graph::read(&model, &graph, tensors::Tensors::new(bytes, path, limits), limits)?;
    let producer = [&model.producer_name, &model.producer_version].map(|part| String::from_utf8_lossy(part));
    loaded.producer = producer.join(" ").trim().into();
    Ok(loaded)
}

/// The model, and its graph apart. ONNX has no magic number, so this is also where other bytes are turned away.
fn open(bytes: &Bytes) -> Result<(proto::Model, proto::Graph)> {
    const OTHER: &str = "this is not a model: it is neither ONNX nor a PyTorch archive";
    ensure!(!bytes.is_empty(), Format, "this is not a model: it is empty");
    // Writers put the IR version first: field 1, a small number.
    let begins_well = matches!(**bytes, [8, 1..64, ..]);
    let mut model = proto::Model::decode(bytes.clone()).map_err(|error| match begins_well {
        true => err!(Format, "the ONNX model is cut short or damaged ({error})"),
        false => err!(Format, "{OTHER}"),
    })?;
    match model.graph.take() {
        Some(graph) if model.ir_version > 0 || !model.opset_import.is_empty() => Ok((model, graph)),
        None if begins_well => bail!(Format, "this is not a whole ONNX model: it has no graph"),
        _ => bail!(Format, "{OTHER}"),
    }
}
