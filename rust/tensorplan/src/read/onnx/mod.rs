//! ONNX models.

/// Reads the bytes of an ONNX file. `path` is where they came from, which external data is found beside.
pub(crate) fn read(
    _bytes: &bytes::Bytes,
    _path: Option<&std::path::Path>,
    _limits: &crate::Limits,
) -> crate::Result<super::Loaded> {
    Err(crate::error::err!(Unsupported, "ONNX"))
}
