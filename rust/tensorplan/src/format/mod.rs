//! File formats, each with its reader and its writer. A file's format is read from the content, never from the file's name.

#[cfg(any(feature = "pt2", feature = "torchscript"))]
mod archive;
mod elements;
mod loaded;
#[cfg(feature = "onnx")]
pub(crate) mod onnx;
#[cfg(any(feature = "pt2", feature = "torchscript"))]
pub(crate) mod pickle;
#[cfg(feature = "pt2")]
pub(crate) mod pt2;
mod sniff;
#[cfg(feature = "torchscript")]
pub(crate) mod torchscript;

use std::fs::File;
use std::path::Path;

use bytes::Bytes;
pub use loaded::Format;
pub(crate) use loaded::{InputSymbol, Loaded, Program};
use sniff::Container;

use crate::error::{Error, Result, bail, ensure, err};
use crate::limits::Limits;

fn io_error(error: std::io::Error) -> Error {
    match error.kind() {
        std::io::ErrorKind::NotFound => err!(Io, "there is no such file"),
        _ => err!(Io, "the file cannot be read: {error}"),
    }
}

fn open_and_map(path: &Path) -> Result<(Bytes, File)> {
    // Asked before opening, which would wait for ever on a pipe that has no writer.
    let metadata = path.metadata().map_err(io_error)?;
    ensure!(!metadata.is_dir(), Io, "this is a folder; give the model's file");
    ensure!(metadata.is_file(), Io, "this is a pipe or a device, which cannot be mapped; save the model to a file");
    let file = File::open(path).map_err(io_error)?;
    if metadata.len() == 0 {
        return Ok((Bytes::new(), file));
    }
    // SAFETY: the map is read-only, and lives as long as any slice of it. No program can keep others from changing
    // a file that it maps; the documentation of loading says that the file must be left alone.
    let map = unsafe { memmap2::Mmap::map(&file) }.map_err(io_error)?;
    Ok((Bytes::from_owner(map), file))
}

/// A whole file, as a read-only memory map.
#[cfg(feature = "onnx")]
pub(crate) fn map_file(path: &Path) -> Result<Bytes> {
    open_and_map(path).map(|(bytes, _)| bytes).map_err(|error| error.in_file(path))
}

/// Reads a model's file. `program` picks one from an archive that holds several. An error names the path.
pub(crate) fn read_path(path: &Path, program: Option<&str>, limits: &Limits) -> Result<Loaded> {
    let loaded = open_and_map(path).and_then(|(bytes, file)| read(bytes, Some((path, file)), program, limits));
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
        Container::Zip => read_archive(&archive::Archive::open(bytes, file, limits)?, program, limits)?,
        #[cfg(not(any(feature = "pt2", feature = "torchscript")))]
        Container::Zip => bail!(Unsupported, "this is a zip archive, and the features pt2 and torchscript are off"),
        #[cfg(feature = "onnx")]
        Container::Protobuf => onnx::read(&bytes, path, limits)?,
        #[cfg(not(feature = "onnx"))]
        Container::Protobuf => bail!(Unsupported, "this is not a PyTorch archive, and the feature onnx is off"),
    };
    if let Some(name) = program.filter(|_| loaded.format != Format::Pt2) {
        bail!(NotFound, "there is no program {name:?}: only a .pt2 archive holds programs by name");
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
