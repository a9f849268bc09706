//! Writing a model in its own format.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Model;
use crate::alias::first_disturbed;
use crate::edit::at_every_size;
use crate::error::{Result, bail, err};
use crate::format::{self, Changes, Destination, Format, InputSymbol, Writing};
use crate::ir::{BlockId, Graph, NodeId};
use crate::plan::{BlockPlan, Plan};
use crate::shapes::Described;
use crate::shapes::computation::Computation;
use crate::shapes::interface::{Input, Interface};
use crate::sym::Expr;

impl Model {
    /// Writes the model in its own format. With a plan, its nodes are stored in the plan's order. A `.tflite` file
    /// gets the offsets too, but stays as it was unless TFLite Micro then needs less.
    ///
    /// What no edit has touched is copied from the model's file, fields that this library does not know included. An
    /// ONNX model that came with external data, or is past 2 GiB, gets one data file: `path` with `.data` added.
    /// Files appear whole or not at all.
    ///
    /// # Errors
    /// If a file cannot be written or is one of [`Self::files`], the plan does not pass [`Self::verify`] or its
    /// order is unsafe at other sizes that the model takes, a weight has no data, or the format has no writer or cannot
    /// hold the model.
    #[allow(unused_variables, reason = "what is used depends on the file formats that are built")]
    pub fn save(&self, path: impl AsRef<Path>, plan: Option<&Plan>) -> Result<()> {
        let path = path.as_ref();
        let source = self.contents.loaded.file.as_ref();
        let inputs = source.map(|file| self.files_beside(&file.path)).unwrap_or_default();
        let destination = Destination { path, inputs, source };
        let saved: Result<()> = match self.format() {
            #[cfg(feature = "onnx")]
            Format::Onnx => format::onnx::write::save(&self.writing(plan)?, &destination),
            #[cfg(feature = "pt2")]
            Format::Pt2 => format::pt2::write::save(&self.writing(plan)?, &destination),
            #[cfg(feature = "tflite")]
            Format::Tflite => self.tflite_bytes(plan).and_then(|bytes| {
                let mut output = destination.create()?;
                output.put(&bytes)?;
                output.finish(None)
            }),
            Format::TorchScript | Format::Checkpoint => Err(err!(
                Unsupported,
                "the model is a {} file, which has no graph to save. Export one with \
                 torch.export.save(torch.export.export(module, args), \"model.pt2\")",
                self.format().name()
            )),
            #[allow(unreachable_patterns, reason = "that depends on the file formats that are built")]
            other => Err(err!(Unsupported, "the feature {} is off", other.name())),
        };
        saved.map_err(|error| error.in_file(path))
    }

    /// The files that it reads: its own, and those of an ONNX model's external data. Nothing may be written over them.
    pub fn files(&self) -> Vec<PathBuf> {
        self.path().map(|path| self.files_beside(path)).unwrap_or_default()
    }

    fn files_beside(&self, path: &Path) -> Vec<PathBuf> {
        let external: Vec<PathBuf> = match (self.format(), &self.contents.loaded.source) {
            #[cfg(feature = "onnx")]
            (Format::Onnx, Some(source)) => format::onnx::write::external_files(source),
            _ => Vec::new(),
        };
        std::iter::once(path.into()).chain(external.iter().map(|name| path.with_file_name(name))).collect()
    }

    /// A copy of `original`, the ONNX file of this model, with its edits and the shapes in `facts` filled in.
    /// It names external data as the original does, so it belongs in the same folder.
    ///
    /// # Errors
    /// If this is not an ONNX model, or `original` is not its file.
    #[cfg(feature = "onnx")]
    pub fn onnx_with_shapes(
        &self,
        original: impl AsRef<[u8]> + Send + 'static,
        facts: &crate::Facts,
    ) -> Result<Vec<u8>> {
        use crate::error::ensure;
        ensure!(self.format() == Format::Onnx, Usage, "only an ONNX model can be written with its shapes");
        let is_own = self.contents.loaded.source.as_deref() == Some(original.as_ref());
        ensure!(is_own, Usage, "these bytes are not the file that the model was opened from");
        let computation = self.computation()?;
        let graph = &computation.graph;
        let rows = facts.iter().filter_map(|(name, entry)| Some((graph.root().find(name)?, &*entry.fact)));
        format::onnx::write::with_shapes(&self.writing(None)?, &rows.collect(), &symbols(computation))
    }

    /// The order of each block in a plan of this model, unless one is unsafe at other sizes.
    pub(super) fn orders_for_every_size(&self, plan: &Plan) -> Result<FxHashMap<BlockId, Vec<NodeId>>> {
        let computation = self.computation()?;
        let mut orders = FxHashMap::default();
        add_orders(&mut orders, &computation.graph, BlockId::ROOT, plan)?;
        check_at_every_size(computation, &orders).map(|()| orders)
    }

    /// What a writer needs. A plan must be this model's.
    pub(super) fn writing(&self, plan: Option<&Plan>) -> Result<Writing<'_>> {
        let computation = self.computation()?;
        let original = self.contents.original.as_deref();
        let orders = plan.map(|plan| self.verify(plan).and_then(|()| self.orders_for_every_size(plan)));
        let orders = orders.transpose()?.unwrap_or_default();
        let same_graph = original.is_some_and(|original| Arc::ptr_eq(&original.graph, &computation.graph));
        let is_edited = !same_graph || !computation.assumed.is_empty();
        Ok(Writing {
            loaded: &self.contents.loaded,
            graph: &computation.graph,
            signature: &computation.signature,
            original: original.map(|original| &*original.graph),
            original_signature: original.map(|original| &*original.signature),
            changes: is_edited.then(|| changes(computation, original)).transpose()?,
            orders,
            limits: &self.limits,
        })
    }
}

fn add_orders(
    orders: &mut FxHashMap<BlockId, Vec<NodeId>>,
    graph: &Graph,
    id: BlockId,
    plan: &BlockPlan,
) -> Result<()> {
    let foreign = || err!(Plan, "the plan is not for this model");
    let node = |position: u32| graph[id].nodes.get(position as usize).copied().ok_or_else(foreign);
    orders.insert(id, plan.order().iter().map(|&position| node(position)).collect::<Result<_>>()?);
    for subgraph in plan.subgraphs() {
        let inner = graph[node(subgraph.node)?].subgraphs.get(subgraph.index as usize).ok_or_else(foreign)?;
        add_orders(orders, graph, *inner, &subgraph.plan)?;
    }
    Ok(())
}

/// A plan holds for its own sizes, and a file for all. At others a copy may be a view, which a write then reaches.
fn check_at_every_size(computation: &Computation, orders: &FxHashMap<BlockId, Vec<NodeId>>) -> Result<()> {
    let graph = &computation.graph;
    let moved = graph
        .blocks
        .iter()
        .filter_map(|(id, block)| Some((id, orders.get(&id).filter(|order| **order != block.sorted)?)));
    let moved: Vec<_> = moved.collect();
    if !graph.conventions().mutable || computation.interface.symbols.0.is_empty() || moved.is_empty() {
        return Ok(());
    }
    let analysis = at_every_size(computation)?;
    for (id, order) in moved {
        if let Some(node) = first_disturbed(&analysis, id, &computation.registry, order) {
            bail!(
                Plan,
                "the plan's order moves {} past a write that may reach it at other sizes: fix the model's sizes, or \
                 save it without the plan",
                graph.describe(node)
            );
        }
    }
    Ok(())
}

fn symbols(computation: &Computation) -> IndexMap<Arc<str>, InputSymbol> {
    let symbol = |described: &Described| InputSymbol {
        symbol: described.symbol.clone(),
        // A symbol that the author did not name is labelled with its input axis.
        label: Some(described.label.clone()).filter(|label| !label.contains(".shape[")),
        example: described.example,
    };
    computation.interface.symbols.0.iter().map(|(name, described)| (name.clone(), symbol(described))).collect()
}

/// The dims and integers of the inputs that the model was exported with.
fn example(interface: &Interface) -> Vec<Expr> {
    let at_example = |dim: Expr| dim.substitute(&|symbol| Some(interface.symbols.0.get(&symbol.name)?.example?.into()));
    interface.inputs.iter().flat_map(Input::numbers).map(at_example).collect()
}

fn changes<'a>(computation: &'a Computation, original: Option<&Computation>) -> Result<Changes<'a>> {
    let (solution, analysis) = computation.symbolic()?;
    let now = &computation.interface;
    let before = original.map(|original| &original.interface);
    let old_guards: FxHashSet<_> = before.iter().flat_map(|before| &before.guards).collect();
    let same_sizes = before.is_some_and(|before| {
        before.guards == now.guards
            && before.inputs.iter().map(|input| &input.fact).eq(now.inputs.iter().map(|input| &input.fact))
    });
    Ok(Changes {
        facts: &analysis.facts,
        solved: solution.values.0.iter().map(|(name, value)| (name.clone(), value.clone())).collect(),
        inputs: now.inputs.iter().map(|input| (input.value, &*input.fact)).collect(),
        assumed: &computation.assumed,
        symbols: symbols(computation),
        new_guards: now.guards.iter().filter(|guard| !old_guards.contains(guard)).collect(),
        has_guards: !now.guards.is_empty(),
        same_sizes,
        same_example: before.is_some_and(|before| example(before) == example(now)),
    })
}
