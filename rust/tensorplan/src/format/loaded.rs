//! What a reader gives: everything in a file, in the IR's terms.

use indexmap::IndexSet;

use crate::Limits;
use crate::class::{Object, module_tree};
use crate::error::Result;
use crate::ir::{Graph, Signature, Weights};
use crate::sym::Expr;

/// The kind of file that a model came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A `torch.export` archive.
    Pt2,
    /// An ONNX model.
    Onnx,
    /// A TorchScript archive: classes and weights, and no graph that we read.
    TorchScript,
    /// A `torch.save` file: weights alone.
    Checkpoint,
    /// A TFLite flatbuffer.
    Tflite,
}

impl Format {
    /// `pt2`, `onnx`, `torchscript`, `checkpoint` or `tflite`.
    pub fn name(self) -> &'static str {
        ["pt2", "onnx", "torchscript", "checkpoint", "tflite"][self as usize]
    }
}

/// A symbol that the declared facts of the inputs use.
#[derive(Clone, Debug)]
pub(crate) struct InputSymbol {
    /// The symbol itself. Its range holds every value at which the framework runs the model, 0 and 1 too.
    pub symbol: Expr,
    /// The author's name for the dim, where the file keeps one. It need not be an identifier.
    pub label: Option<String>,
    /// Its value in the example that the model was exported with.
    pub example: Option<i64>,
}

#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub graph: Graph,
    pub signature: Signature,
    pub symbols: Vec<InputSymbol>,
    /// Conditions on the input symbols that the file demands.
    pub guards: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub(crate) struct Loaded {
    pub format: Format,
    /// The release that wrote the file, such as `torch 2.13.0`, or empty.
    pub producer: String,
    pub program: Option<Program>,
    /// The name of that program in an archive.
    pub program_name: Option<String>,
    pub weights: Weights,
    /// The paths of modules that the file lists, beyond those in weights' names and nodes' module stacks.
    pub module_paths: Vec<String>,
    /// The module tree, where the file has one of its own.
    pub module: Option<Object>,
    pub warnings: Vec<String>,
    /// The whole file, from which a writer copies what no edit has touched. A built model has none.
    pub source: Option<bytes::Bytes>,
    /// The file that `source` maps, unless the model was read from memory.
    pub file: Option<super::file::Mapped>,
    #[cfg(feature = "tflite")]
    pub tflite: Option<std::sync::Arc<super::tflite::Source>>,
}

impl Loaded {
    pub(crate) fn new(format: Format, program: Option<Program>, weights: Weights) -> Self {
        Self {
            format,
            producer: String::new(),
            program,
            weights,
            module_paths: Vec::new(),
            module: None,
            warnings: Vec::new(),
            source: None,
            file: None,
            program_name: None,
            #[cfg(feature = "tflite")]
            tflite: None,
        }
    }

    /// The file's own module tree, or else one made from the names of its weights and modules.
    pub(crate) fn module_tree(&self, graph: Option<&Graph>, limits: &Limits) -> Result<Object> {
        if let Some(module) = &self.module {
            return Ok(module.clone());
        }
        let nodes = graph.iter().flat_map(|graph| graph.nodes.iter());
        let stacks: IndexSet<_> = nodes.flat_map(|(_, node)| node.provenance().modules).collect();
        let listed = self.module_paths.iter().map(|path| (path.as_str(), None));
        let called = stacks.iter().map(|(path, class)| (path.as_str(), Some(class.as_str())));
        module_tree(&self.weights, listed.chain(called), limits)
    }
}
