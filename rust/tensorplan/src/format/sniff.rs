//! Tells the kind of a file from its first bytes, so that one we do not read is refused by name.

use crate::error::{Result, bail};

const EXPORT: &str = "export the model with torch.export.save or as ONNX";

pub(super) enum Container {
    Zip,
    Tflite,
    /// Protobuf has no magic number: this is whatever else could be the start of a message.
    Protobuf,
}

fn is_safetensors(bytes: &[u8]) -> bool {
    // The length of the header, which the format caps at 100 MB, and then the header.
    bytes.split_first_chunk().is_some_and(|(length, header)| {
        u64::from_le_bytes(*length) <= 100_000_000 && (header.starts_with(b"{\"") || header.starts_with(b"{}"))
    })
}

fn foreign(bytes: &[u8]) -> Option<(&'static str, &'static str)> {
    const UNPACK: &str = "unpack it first";
    let at = |offset: usize, magic: &[u8]| bytes.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    let head = bytes.get(..256).unwrap_or(bytes);
    let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start().to_ascii_lowercase();
    // A protobuf message may begin with a line feed and a length, so JSON is only known at the very start.
    let json = matches!(head, [b'{' | b'[', ..]);
    Some(match head {
        _ if text.starts_with(b"version https://git-lfs") => {
            ("a Git LFS pointer", "fetch the model with `git lfs pull`")
        }
        _ if text.starts_with(b"<!doctype html") || text.starts_with(b"<html") => {
            ("an HTML page", "a download may have saved the page in place of the model")
        }
        _ if is_safetensors(bytes) => ("a safetensors file, which holds weights and no graph", EXPORT),
        // An ONNX model gives its IR version and then its producer, whose name may look like a magic number.
        [0x08, 1..0x80, 1..=0xff, ..] => return None,
        _ if at(0, b"GGUF") => ("a GGUF file", EXPORT),
        [0x80, 2..=5, ..] => {
            ("a bare pickle, such as torch.save wrote before PyTorch 1.6", "load it with PyTorch and save it again")
        }
        _ if at(0, b"\x93NUMPY") => ("a numpy array", EXPORT),
        _ if at(0, b"\x89HDF") => ("an HDF5 file", EXPORT),
        _ if at(4, b"ORTM") => ("a model in ONNX Runtime's own format", "use the .onnx file that it was made from"),
        _ if at(4, b"ET1") => ("an ExecuTorch program", EXPORT),
        _ if at(0, b"\x7fELF") => ("a compiled program or library", EXPORT),
        _ if at(0, b"\x1f\x8b") => ("a gzip file", UNPACK),
        _ if at(0, b"\x28\xb5\x2f\xfd") => ("a Zstandard file", UNPACK),
        _ if at(0, b"\xfd7zXZ") => ("an xz file", UNPACK),
        _ if at(0, b"BZh") => ("a bzip2 file", UNPACK),
        _ if at(257, b"ustar\0") || at(257, b"ustar ") => ("a tar file", UNPACK),
        _ if json => ("JSON text", "give the model's own file"),
        _ => return None,
    })
}

pub(super) fn container(bytes: &[u8]) -> Result<Container> {
    if bytes.is_empty() {
        bail!(Format, "the file is empty");
    }
    // The length of a safetensors header can spell anything, so a zip's magic counts only in full.
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"PK\x05\x06") || b"PK\x03".starts_with(bytes) {
        return Ok(Container::Zip);
    }
    // A flatbuffer starts with the offset of its root. An ONNX model has its producer's name where the identifier is.
    if bytes.get(4..8) == Some(b"TFL3") && !matches!(bytes, [0x08, 1..0x80, 0x12, 4..=0xff, ..]) {
        return Ok(Container::Tflite);
    }
    match foreign(bytes) {
        Some((kind, advice)) => bail!(Format, "this is {kind}; {advice}"),
        None => Ok(Container::Protobuf),
    }
}
