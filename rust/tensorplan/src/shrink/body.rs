//! What the search works on: steps in one order, and the tensors between them. It is a model's top level, or one piece of
//! a region of another body. Shapes are symbolic and hold at every size; bytes and work are those at the given sizes.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::form::Offer;
use super::region::{Cut, Region};
use super::source::Source;
use crate::ir::{Dims, NodeId, ValueId};
use crate::ops::axes::{Change, Need, Site};
use crate::sym::Expr;

/// A place in [`Body::tensors`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TensorId(pub usize);

#[derive(Clone, Debug)]
pub(crate) struct Tensor {
    /// The model's value that it is, or is a piece of.
    pub value: ValueId,
    /// Absent unless the input sizes decide it. A plain number has no dims.
    pub shape: Option<Dims>,
    pub bytes: u64,
    /// The tensor whose memory it is.
    pub storage: TensorId,
    /// What it takes of the arena, if it is its own storage.
    pub charge: u64,
    pub producer: Option<usize>,
    /// Once for each time that a step has it as an operand.
    pub readers: SmallVec<[usize; 2]>,
    pub returned: bool,
    /// If it is its own storage: the first step that needs it, and the last. An output's is past the end.
    pub life: Option<(usize, usize)>,
}

impl Tensor {
    pub(crate) fn is_used(&self) -> bool {
        self.returned || !self.readers.is_empty()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub node: NodeId,
    /// One for each input of the node; none if it only reads sizes that follow from the model's inputs.
    pub inputs: SmallVec<[TensorId; 3]>,
    pub results: SmallVec<[Option<TensorId>; 1]>,
    /// The input whose memory its results are: as views, or since the runtime fuses it with that one's maker.
    pub view_of: Option<usize>,
    /// Whether nothing but its axis rule stands against running it in pieces.
    pub splittable: bool,
    /// How it differs from the model's node.
    pub change: Change,
    pub multiply_adds: f64,
    pub workspace: u64,
}

/// An input of a piece: some rows of a tensor of the body around it, or all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Feed {
    pub tensor: TensorId,
    pub cut: Option<Cut>,
    /// The cut axis may turn out to have one row, which is broadcast.
    pub or_one: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Body {
    pub tensors: Vec<Tensor>,
    pub steps: Vec<Step>,
    /// For a piece, its inputs.
    pub feeds: FxHashMap<TensorId, Feed>,
    /// How many regions are around it.
    pub depth: usize,
    /// The given sizes, and the lengths of the pieces that it lies in.
    pub sizes: FxHashMap<Arc<str>, i64>,
    /// The bytes that are live between each step and the one before it, and after the last.
    pub between: Vec<u64>,
    /// The bytes that are live while each step runs.
    pub during: Vec<u64>,
}

impl std::ops::Index<TensorId> for Body {
    type Output = Tensor;
    fn index(&self, id: TensorId) -> &Tensor {
        &self.tensors[id.0]
    }
}

/// The symbol for the length of a piece of a region that lies in `depth` others. No model's symbol has a space.
pub(crate) fn length_name(depth: usize) -> String {
    format!("length {depth}")
}

impl Body {
    pub(crate) fn add_tensor(&mut self, value: ValueId, shape: Option<Dims>, bytes: u64, charge: u64) -> TensorId {
        let storage = TensorId(self.tensors.len());
        let readers = SmallVec::new();
        let tensor =
            Tensor { value, shape, bytes, storage, charge, producer: None, readers, returned: false, life: None };
        self.tensors.push(tensor);
        storage
    }

    pub(crate) fn add_step(&mut self, step: Step) {
        let place = self.steps.len();
        step.inputs.iter().for_each(|input| self.tensors[input.0].readers.push(place));
        let viewed = step.view_of.map(|input| self[step.inputs[input]].storage);
        for result in step.results.iter().flatten() {
            self.tensors[result.0].producer = Some(place);
            self.tensors[result.0].storage = viewed.unwrap_or(*result);
        }
        self.steps.push(step);
    }

    /// Works out lives and live bytes, once all steps and outputs are there.
    pub(crate) fn settle(&mut self) {
        let end = self.steps.len();
        for id in 0..self.tensors.len() {
            let Tensor { storage, producer, ref readers, returned, .. } = self.tensors[id];
            let first = producer.unwrap_or(0);
            let last = if returned { end } else { readers.last().copied().unwrap_or(first) };
            let life = self.tensors[storage.0].life.get_or_insert((first, last));
            *life = (life.0.min(first), life.1.max(last));
        }
        let mut born = vec![0_u64; end + 1];
        let mut freed = vec![0_u64; end + 1];
        let mut live = 0;
        for tensor in &self.tensors {
            let Some((first, last)) = tensor.life else { continue };
            *(if tensor.producer.is_none() { &mut live } else { &mut born[first] }) += tensor.charge;
            freed[last] += tensor.charge;
        }
        for (place, step) in self.steps.iter().enumerate() {
            self.between.push(live);
            self.during.push(live + born[place] + step.workspace);
            live = live + born[place] - freed[place];
        }
        self.between.push(live);
    }

    pub(crate) fn peak(&self) -> u64 {
        self.during.iter().copied().max().unwrap_or(0)
    }

    pub(crate) fn evaluate(&self, size: &Expr) -> Option<i64> {
        size.as_int().or_else(|| size.evaluate(&|name| self.sizes.get(name).copied()).ok())
    }

    /// Asks something of a step's axis rule, if the shapes of its operands and first result are known.
    pub(crate) fn at_site<T>(&self, source: &Source, step: &Step, ask: impl FnOnce(&Site) -> Option<T>) -> Option<T> {
        let shapes = step.inputs.iter().map(|&input| self[input].shape.as_deref());
        let shapes = shapes.collect::<Option<SmallVec<[&[Expr]; 4]>>>()?;
        let result = self[(*step.results.first()?)?].shape.as_deref()?;
        let node = &source.graph[step.node];
        let (operator, version) = (source.operator(step.node), source.graph.op(step.node).version);
        ask(&Site { node, operator, version, facts: &source.facts.facts, shapes: &shapes, result })
    }

    /// The longest piece of a region. Its only output is the sink's piece.
    pub(crate) fn piece(&self, region: &Region, &Offer { length, slices_copy, .. }: &Offer) -> Self {
        let name = length_name(self.depth);
        let dropped = &region.units - Expr::symbol(&name);
        let mut piece = Self { depth: self.depth + 1, sizes: self.sizes.clone(), ..Self::default() };
        piece.sizes.insert(name.as_str().into(), length);
        let share = length as f64 / region.count as f64;
        let part = |bytes: u64| (bytes as f64 * share) as u64;
        let shape_of = |tensor: TensorId, cut: &Cut| {
            let mut shape = self[tensor].shape.clone()?;
            let dim = shape.get_mut(cut.axis)?;
            *dim = &*dim - &dropped * &cut.outer * &cut.scale;
            Some(shape)
        };
        let mut made = FxHashMap::<TensorId, TensorId>::default();
        let mut fed = FxHashMap::<Feed, TensorId>::default();
        for member in region.members.iter().rev() {
            let step = &self.steps[member.step];
            let mut inputs = SmallVec::new();
            for (place, (&tensor, cut)) in step.inputs.iter().zip(&member.operands).enumerate() {
                let or_one =
                    member.split.needs.iter().any(|need| matches!(*need, (at, Need::RowsOrOne(_)) if at == place));
                let feed = Feed { tensor, cut: cut.clone(), or_one };
                inputs.push(made.get(&tensor).copied().unwrap_or_else(|| {
                    *fed.entry(feed).or_insert_with(|| {
                        let Tensor { value, bytes, ref shape, .. } = self[tensor];
                        let Some(cut) = cut else { return piece.add_tensor(value, shape.clone(), bytes, 0) };
                        let mut shape = shape_of(tensor, cut);
                        if let Some(shape) = shape.as_mut().filter(|_| or_one) {
                            shape[cut.axis] = Expr::symbol(&format!("{name} or 1"));
                        }
                        piece.add_tensor(value, shape, part(bytes), if slices_copy { part(bytes) } else { 0 })
                    })
                }));
            }
            let result = |(index, tensor): (usize, &Option<TensorId>)| {
                let (id, whole) = tensor.map(|id| (id, &self[id]))?;
                let shape = shape_of(id, &member.cut).filter(|_| index == 0 || member.split.all_results);
                let new = piece.add_tensor(whole.value, shape, part(whole.bytes), part(whole.charge));
                made.insert(id, new);
                Some(new)
            };
            let results = step.results.iter().enumerate().map(result).collect();
            let change = if member.split.change == Change::None { step.change } else { member.split.change };
            let (multiply_adds, workspace) = (step.multiply_adds * share, part(step.workspace));
            piece.add_step(Step { inputs, results, change, multiply_adds, workspace, ..*step });
        }
        made.get(&region.sink).inspect(|sink| piece.tensors[sink.0].returned = true);
        piece.feeds = fed.into_iter().map(|(feed, id)| (id, feed)).collect();
        piece.settle();
        piece
    }
}
