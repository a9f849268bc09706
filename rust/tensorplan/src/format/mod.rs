//! File formats, each with its reader and its writer. A file's content tells its format.

#[cfg(any(feature = "pt2", feature = "torchscript"))]
mod archive;
mod elements;
mod file;
mod loaded;
mod names;
#[cfg(feature = "onnx")]
pub(crate) mod onnx;
mod output;
#[cfg(any(feature = "pt2", feature = "torchscript"))]
pub(crate) mod pickle;
#[cfg(feature = "pt2")]
pub(crate) mod pt2;
mod sniff;
#[cfg(feature = "tflite")]
pub(crate) mod tflite;
#[cfg(feature = "torchscript")]
pub(crate) mod torchscript;
mod writing;

use std::fs::File;
use std::path::Path;

use bytes::Bytes;
pub(crate) use file::map_file;
pub use loaded::Format;
pub(crate) use loaded::{InputSymbol, Loaded, Program};
pub(crate) use output::Destination;
use sniff::Container;
pub(crate) use writing::{Changes, Writing};

use crate::error::{Error, ErrorKind, Result, bail, ensure};
use crate::limits::Limits;

/// Reads a model's file. `program` picks one from an archive that holds several. An error names the path.
pub(crate) fn read_path(path: &Path, program: Option<&str>, limits: &Limits) -> Result<Loaded> {
    let loaded = file::Mapped::open(path).and_then(|(mapped, file)| {
        let loaded = read(mapped.bytes(), Some((path, file)), program, limits)?;
        Ok(Loaded { file: Some(mapped), ..loaded })
    });
    loaded.map_err(|error| error.in_file(path))
}

pub(crate) fn read_bytes(bytes: Bytes, program: Option<&str>, limits: &Limits) -> Result<Loaded> {
    read(bytes, None, program, limits)
}

#[allow(unused_variables, unreachable_code, reason = "what is used depends on the file formats that are built")]
fn read(bytes: Bytes, origin: Option<(&Path, File)>, program: Option<&str>, limits: &Limits) -> Result<Loaded> {
    let (path, file) = origin.unzip();
    let source = Some(bytes.clone());
    let loaded: Loaded = match sniff::container(&bytes)? {
        #[cfg(any(feature = "pt2", feature = "torchscript"))]
        Container::Zip => match pickle::read_shard(&bytes, path, limits)? {
            Some(shard) => shard,
            None => read_archive(&archive::Archive::open(bytes, file, limits)?, program, limits)?,
        },
        #[cfg(not(any(feature = "pt2", feature = "torchscript")))]
        Container::Zip => bail!(Unsupported, "this is a zip archive, and the features pt2 and torchscript are off"),
        #[cfg(feature = "tflite")]
        Container::Tflite => tflite::read(bytes, program, limits)?,
        #[cfg(not(feature = "tflite"))]
        Container::Tflite => bail!(Unsupported, "this is a TFLite model, and the feature tflite is off"),
        #[cfg(feature = "onnx")]
        Container::Protobuf => onnx::read(&bytes, path, limits)?,
        #[cfg(not(feature = "onnx"))]
        Container::Protobuf => bail!(Unsupported, "this is not a PyTorch archive, and the feature onnx is off"),
    };
    if let Some(name) = program.filter(|_| !matches!(loaded.format, Format::Pt2 | Format::Tflite)) {
        bail!(NotFound, "there is no program {name:?}: only .pt2 and .tflite files hold programs by name");
    }
    Ok(Loaded { source, ..loaded })
}

#[cfg(any(feature = "pt2", feature = "torchscript"))]
#[allow(unused_variables, reason = "what is used depends on the file formats that are built")]
fn read_archive(archive: &archive::Archive, program: Option<&str>, limits: &Limits) -> Result<Loaded> {
    if archive.contains("archive_format") || archive.contains("serialized_exported_program.json") {
        #[cfg(feature = "pt2")]
        return pt2::read(archive, program, limits);
        #[cfg(not(feature = "pt2"))]
        bail!(Unsupported, "this is a .pt2 archive, and the feature pt2 is off");
    }
    if archive.contains("constants.pkl") {
        #[cfg(feature = "torchscript")]
        return torchscript::read(archive, limits);
        #[cfg(not(feature = "torchscript"))]
        bail!(Unsupported, "this is a TorchScript archive, and the feature torchscript is off");
    }
    if archive.contains("data.pkl") {
        return pickle::read_checkpoint(archive, limits);
    }
    let holds = |suffix: &str| archive.names().find(|name| name.ends_with(suffix));
    if let Some(model) = [".pt2", ".onnx", ".pt", ".pth"].into_iter().find_map(holds) {
        bail!(Format, "this is a zip file with {model} in it; unpack it first");
    }
    ensure!(holds(".npy").is_none(), Format, "this is a numpy .npz file, which holds arrays and no graph");
    ensure!(holds("model.weights.h5").is_none(), Format, "this is a Keras model; export it as ONNX");
    bail!(
        Format,
        "this is a zip file, but not one that PyTorch wrote; it holds {}",
        crate::error::listing(archive.names())
    )
}

/// The error with its place in a graph. A limit concerns the whole model, and that on depth would name a place at
/// every level.
fn placed(error: Error, place: impl std::fmt::Display) -> Error {
    if error.kind() == ErrorKind::Limit { error } else { error.at(place) }
}
