//! Writing a model.

use std::path::PathBuf;

use bytes::Bytes;

use super::Model;
use crate::error::Result;
use crate::format::{self, Format};
use crate::shapes::Facts;

impl Model {
    /// The files that it reads: its own, and those of an ONNX model's external data. Nothing may be written over them.
    pub fn files(&self) -> Vec<PathBuf> {
        let Some(path) = self.path() else { return Vec::new() };
        #[cfg(feature = "onnx")]
        if self.format() == Format::Onnx {
            let external =
                format::map_file(path).and_then(|bytes| format::onnx::external_files(&bytes)).unwrap_or_default();
            return std::iter::once(path.into())
                .chain(external.iter().map(|name| path.parent().unwrap_or(path).join(name)))
                .collect();
        }
        vec![path.into()]
    }

    /// A copy of `original`, the ONNX file of this model, with the shapes in `facts` filled in.
    /// It names external data as the original does, so it belongs in the same folder.
    ///
    /// # Errors
    /// If this is not an ONNX model, or `original` is not its file.
    #[cfg(feature = "onnx")]
    pub fn onnx_with_shapes(&self, original: impl AsRef<[u8]> + Send + 'static, facts: &Facts) -> Result<Vec<u8>> {
        crate::error::ensure!(
            self.format() == Format::Onnx,
            Usage,
            "only an ONNX model can be written with its shapes"
        );
        let (original, computation) = (Bytes::from_owner(original), self.computation()?);
        let root = computation.graph.root();
        let wanted = facts
            .iter()
            .filter(|(name, _)| root.find(name).is_some_and(|value| computation.graph[value].weight.is_none()));
        let rows: Vec<_> = wanted.map(|(name, entry)| (name, &*entry.fact)).collect();
        let name_of = |symbol: &crate::Symbol| {
            Some(computation.interface.symbols.label(symbol))
                .filter(|label| !label.contains(".shape["))
                .unwrap_or_else(|| symbol.name().into())
        };
        format::onnx::with_shapes(&original, &rows, &name_of)
    }
}
