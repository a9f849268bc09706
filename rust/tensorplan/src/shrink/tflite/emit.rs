//! Lists the top level's nodes anew in a draft. A piece's value has its whole as its origin, which gives it the same
//! quantisation in the file, and a piece of a weight is a view of that weight.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use super::pieces::{Action, Part, Pieces};
use crate::edit::{DraftNode, Revision, drop_unused};
use crate::error::{Result, err};
use crate::ir::{
    Arg, Argument, BlockId, DType, Fact, InputRole, OpName, Operand, Signature, Spec, Tensor, ValueId, Weight,
    WeightKind,
};
use crate::shrink::body::Body;
use crate::shrink::source::Source;

pub(super) struct Emitter<'a> {
    source: &'a Source<'a>,
    body: &'a Body,
    revision: &'a mut Revision,
    taken: FxHashSet<&'a str>,
    named: usize,
    /// Every tensor takes space in the tail, so equal constants are one in all regions.
    numbers: FxHashMap<Part, ValueId>,
    weights: Vec<(Arc<str>, Weight)>,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(source: &'a Source, body: &'a Body, revision: &'a mut Revision) -> Self {
        revision.graph[BlockId::ROOT].nodes.clear();
        let taken = source.graph.values.iter().map(|(_, value)| value.name()).collect();
        Self { source, body, revision, taken, named: 0, numbers: FxHashMap::default(), weights: Vec::new() }
    }

    /// Lists steps as they are.
    pub(super) fn keep(&mut self, steps: impl Iterator<Item = usize>) {
        self.revision.graph[BlockId::ROOT].nodes.extend(steps.map(|step| self.body.steps[step].node));
    }

    /// Names take flash, so new ones are short.
    fn value(&mut self, like: Option<ValueId>) -> Result<ValueId> {
        let name = loop {
            self.named += 1;
            let name = format!("piece{}", self.named);
            if !self.taken.contains(&*name) {
                break name;
            }
        };
        let value = self.revision.graph.add_value(BlockId::ROOT, name.into())?;
        self.revision.graph[value].origin = like.and_then(|like| self.source.graph[like].origin);
        Ok(value)
    }

    fn weight(&mut self, like: Option<ValueId>, tensor: Tensor) -> Result<ValueId> {
        let id = self.value(like)?;
        let tensor = Arc::new(tensor);
        let value = &mut self.revision.graph[id];
        value.weight = Some(tensor.clone());
        value.constant = true;
        self.weights.push((value.name.clone(), Weight { kind: WeightKind::Parameter, tensor }));
        self.revision.graph[BlockId::ROOT].inputs.push(Arg::Value(id));
        Ok(id)
    }

    fn part(&mut self, pieces: &Pieces, part: &Part) -> Result<ValueId> {
        let body = self.body;
        let value_of = |whole: usize| body[pieces.stages.wholes[whole].id].value;
        match part {
            Part::Whole(whole) => Ok(value_of(*whole)),
            &Part::Weight { whole, axis, start, rows } => {
                let all = self.source.graph[value_of(whole)]
                    .weight()
                    .ok_or_else(|| err!(Graph, "only a weight is cut in the file"))?;
                let mut shape = all.shape().to_vec();
                shape[axis] = rows;
                let offset = all.offset() + start * all.strides()[axis];
                self.weight(
                    Some(value_of(whole)),
                    Tensor::new(all.dtype(), &shape, all.strides(), offset, all.storage().clone())?,
                )
            }
            Part::Numbers(..) if self.numbers.contains_key(part) => Ok(self.numbers[part]),
            Part::Numbers(numbers, columns) => {
                let narrow =
                    |&number: &i64| i32::try_from(number).map_err(|_| err!(Overflow, "TFLite's sizes have 32 bits"));
                let words =
                    numbers.iter().map(|number| narrow(number).map(i32::to_le_bytes)).collect::<Result<Vec<_>>>()?;
                let shape: Vec<i64> =
                    [numbers.len() as i64 / columns.unwrap_or(1)].into_iter().chain(*columns).collect();
                let value = self.weight(None, Tensor::from_bytes(DType::Int32, &shape, words.concat())?)?;
                self.numbers.insert(part.clone(), value);
                Ok(value)
            }
            Part::Made(whole, shape) => {
                let value = self.value(Some(value_of(*whole)))?;
                let fact = Fact::tensor(self.source.facts.facts[value_of(*whole)].dtype, shape.iter().copied());
                self.revision.graph[value].declared = Some(Arc::new(fact));
                Ok(value)
            }
        }
    }

    pub(super) fn add(&mut self, pieces: &Pieces) -> Result<()> {
        let values: Vec<ValueId> = pieces.parts.iter().map(|part| self.part(pieces, part)).collect::<Result<_>>()?;
        let draft = &mut self.revision.graph;
        for call in &pieces.calls {
            let mut inputs = call.inputs.iter().map(|&part| Arg::Value(values[part]));
            let mut new = |name: &str, keyword: Option<Argument>| -> Result<_> {
                let operands = inputs.by_ref().map(|arg| Argument { name: "".into(), arg, keyword: false });
                Ok(DraftNode::new(draft.operator(&OpName::new("", name, 0))?, Vec::from_iter(operands.chain(keyword))))
            };
            let mut node = match call.action {
                Action::Slice => new("SLICE", None)?,
                Action::Pad => new("PAD", None)?,
                Action::Reshape => new("RESHAPE", None)?,
                Action::Join => {
                    let axis = Arg::Int(pieces.stages.axis as i64);
                    new("CONCATENATION", Some(Argument { name: "axis".into(), arg: axis, keyword: true }))?
                }
                Action::Stage { stage, to_valid } => {
                    let mut node = draft[self.body.steps[pieces.stages.all[stage].step].node].clone();
                    for argument in &mut node.arguments {
                        match argument.arg {
                            Arg::Value(_) => argument.arg = inputs.next().unwrap_or_default(),
                            _ if to_valid && &*argument.name == "padding" => argument.arg = Arg::Str("VALID".into()),
                            _ => {}
                        }
                    }
                    node
                }
            };
            node.outputs = smallvec![Some(values[call.result])];
            draft.add_node(BlockId::ROOT, node)?;
        }
        Ok(())
    }

    /// Enters the new weights, and drops those that only the wholes read.
    pub(super) fn finish(self) {
        let Revision { signature, weights, .. } = self.revision;
        let spec = |(name, weight): &(Arc<str>, Weight)| Spec {
            role: InputRole::Weight(weight.kind, name.clone()),
            operand: Operand::Tensor(name.clone()),
        };
        let inputs = signature.inputs().iter().cloned().chain(self.weights.iter().map(spec)).collect();
        *signature = Signature::new(inputs, signature.outputs().into());
        *weights = weights.iter().map(|(name, weight)| (name.into(), weight.clone())).chain(self.weights).collect();
        drop_unused(self.source.facts, &self.source.uses, self.revision);
    }
}
