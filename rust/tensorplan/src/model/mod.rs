//! [`Model`] ties a file's graph, signature and weights to the analyses and plans that can be made of them.
//! A model never changes: what would change it gives a new one that shares the rest.

mod assume;
mod custom;
mod editing;
mod explain;
mod header;
mod planning;
mod save;
mod shrinking;
mod sizing;
#[cfg(feature = "tflite")]
mod tflite;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

pub use self::editing::{Patch, Pruned};
pub use self::shrinking::Shrunk;
use crate::alias::Storages;
use crate::class::Object;
use crate::edit::{Edited, Subject};
use crate::error::{Result, err};
use crate::format::{self, Format, Loaded};
use crate::ir::{Graph, Signature, Weights};
use crate::limits::Limits;
use crate::shapes::computation::Computation;
use crate::shapes::{Facts, Recorded};
use crate::sym::Expr;

/// How to open a file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LoadOptions {
    /// Which program of an archive that holds several.
    pub program: Option<String>,
    /// Caps on what the file can make us do.
    pub limits: Limits,
}

/// What a file holds beside its graph.
pub(crate) struct Contents {
    /// Without its program, which the computation has taken.
    pub loaded: Loaded,
    pub path: Option<PathBuf>,
    /// The graph as the file gave it, which the origins of nodes and values refer to. A built model has none.
    pub original: Option<Arc<Computation>>,
    module: OnceLock<Result<Object>>,
}

/// An open model. Clones share everything, and any number of threads may use one at once.
#[derive(Clone)]
pub struct Model {
    pub(crate) contents: Arc<Contents>,
    pub(crate) computation: Option<Arc<Computation>>,
    pub(crate) limits: Limits,
}

impl Model {
    /// Maps a file into memory and reads all but its weights. The format is read from the content.
    /// The file must not be changed while the model or any of its weights is in use.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged, or is not a model.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &LoadOptions::default())
    }

    /// [`Self::open`], with options.
    ///
    /// # Errors
    /// As [`Self::open`], and if a limit is passed or the program is not there.
    pub fn open_with(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let loaded = format::read_path(path.as_ref(), options.program.as_deref(), &options.limits)?;
        Ok(Self::new(loaded, Some(path.as_ref().into()), options.limits))
    }

    /// Reads a model from memory, which it keeps and does not copy.
    ///
    /// # Errors
    /// As [`Self::open_with`].
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + 'static, options: &LoadOptions) -> Result<Self> {
        let loaded = format::read_bytes(Bytes::from_owner(bytes), options.program.as_deref(), &options.limits)?;
        Ok(Self::new(loaded, None, options.limits))
    }

    pub(crate) fn new(mut loaded: Loaded, path: Option<PathBuf>, limits: Limits) -> Self {
        let computation = loaded.program.take().map(|program| Arc::new(Computation::new(program, limits)));
        let original = computation.clone().filter(|_| loaded.source.is_some());
        Self { contents: Arc::new(Contents { loaded, path, original, module: OnceLock::new() }), computation, limits }
    }

    fn subject(&self) -> Result<Subject<'_>> {
        Ok(Subject { computation: self.computation()?, weights: self.weights() })
    }

    /// A model of the same file with another graph.
    fn edited(&self, Edited { computation, weights }: Edited) -> Self {
        let contents = Contents {
            loaded: Loaded { weights, ..self.contents.loaded.clone() },
            path: self.contents.path.clone(),
            original: self.contents.original.clone(),
            module: OnceLock::new(),
        };
        Self { contents: Arc::new(contents), computation: Some(Arc::new(computation)), limits: self.limits }
    }

    /// The kind of file that it came from.
    pub fn format(&self) -> Format {
        self.contents.loaded.format
    }

    /// The release that wrote the file, such as `torch 2.13.0`, or nothing.
    pub fn producer(&self) -> &str {
        &self.contents.loaded.producer
    }

    /// The file that it was opened from.
    pub fn path(&self) -> Option<&Path> {
        self.contents.path.as_deref()
    }

    /// What the reader could not use, such as a guard that it cannot parse.
    pub fn warnings(&self) -> &[String] {
        &self.contents.loaded.warnings
    }

    /// Its weights, by qualified name.
    pub fn weights(&self) -> &Weights {
        &self.contents.loaded.weights
    }

    /// The root of its tree of modules.
    ///
    /// # Errors
    /// If the names in the file do not form a tree, or it is deeper than the limits allow.
    pub fn module(&self) -> Result<&Object> {
        let graph = self.computation.as_ref().map(|computation| &*computation.graph);
        self.contents
            .module
            .get_or_init(|| self.contents.loaded.module_tree(graph, &self.limits))
            .as_ref()
            .map_err(Clone::clone)
    }

    pub(crate) fn computation(&self) -> Result<&Arc<Computation>> {
        self.computation.as_ref().ok_or_else(|| {
            let holds = match self.format() {
                Format::TorchScript => {
                    "a TorchScript archive: its classes and weights are read, but it has no graph that tensorplan reads"
                }
                _ => "a checkpoint: it has weights but no graph",
            };
            err!(
                Unsupported,
                "this is {holds}. Export one with torch.export.save(torch.export.export(module, args), \"model.pt2\")"
            )
        })
    }

    /// Its graph.
    ///
    /// # Errors
    /// If the file has none that we read. The same holds for every method that needs the graph.
    pub fn graph(&self) -> Result<&Graph> {
        Ok(&self.computation()?.graph)
    }

    /// What each input and output of the graph is for.
    ///
    /// # Errors
    /// If there is no graph.
    pub fn signature(&self) -> Result<&Signature> {
        Ok(&self.computation()?.signature)
    }

    /// Every value's symbolic shape, for input sizes from 1 up.
    ///
    /// # Errors
    /// If shapes cannot agree.
    pub fn facts(&self) -> Result<Facts> {
        self.computation()?.facts(Recorded::Used)
    }

    /// [`Self::facts`] by the rules alone, ignoring every shape in the file but those of inputs and weights.
    ///
    /// # Errors
    /// If shapes cannot agree.
    pub fn inferred_facts(&self) -> Result<Facts> {
        self.computation()?.facts(Recorded::Ignored)
    }

    /// The fact of any value, those of subgraphs too, as [`Self::facts`] finds it.
    ///
    /// # Errors
    /// If shapes cannot agree, or the value is not this model's.
    pub fn fact(&self, value: crate::ValueId) -> Result<&crate::Fact> {
        let fact = self.computation()?.symbolic()?.1.facts.get(value);
        fact.map(|fact| &**fact).ok_or_else(|| err!(NotFound, "the value is not this model's"))
    }

    /// The inputs of the graph, weights too, that its nodes may write, whether or not the signature says so.
    ///
    /// # Errors
    /// If shapes cannot agree.
    pub fn written_inputs(&self) -> Result<Vec<crate::ValueId>> {
        Ok(Storages::new(&self.computation()?.symbolic()?.1, crate::BlockId::ROOT).written_inputs())
    }

    /// The options that suit its format's runtime: for a TFLite model, TFLite Micro's alignment of 16, inputs in the arena
    /// and in-place reuse. For the other formats they are [`PlanOptions::default`](crate::PlanOptions::default).
    ///
    /// # Errors
    /// If there is no graph.
    pub fn default_plan_options(&self) -> Result<crate::PlanOptions> {
        let crate::ops::RuntimeRules { alignment, inputs_in_arena, in_place } = self.graph()?.conventions().runtime;
        Ok(crate::PlanOptions { alignment, inputs_in_arena, in_place, ..Default::default() })
    }

    /// An expression with each symbol shown as the input axis that it stands for.
    pub fn show(&self, expr: &Expr) -> String {
        self.computation
            .as_ref()
            .map_or_else(|| expr.to_string(), |computation| computation.interface.symbols.show(expr))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = self.graph().map_or(0, |graph| graph.root().nodes.len());
        write!(f, "Model({}, {nodes} nodes, {} weights)", self.format().name(), self.weights().len())
    }
}
