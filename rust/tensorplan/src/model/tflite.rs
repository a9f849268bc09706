//! What only a TFLite model has: quantisation, named signatures, and an arena in TFLite Micro.

use bytes::Bytes;

use super::Model;
use crate::error::{Result, err};
use crate::format::tflite::{Quantization, Report, SignatureDef, Source, prepare};
use crate::ir::ValueId;
use crate::plan::Plan;

impl Model {
    /// What [`Self::save`] with this plan would store, and what TFLite Micro would then need beside the original.
    ///
    /// # Errors
    /// If this is not a TFLite model, or as [`Self::save`].
    pub fn tflite_report(&self, plan: &Plan) -> Result<Report> {
        Ok(self.prepare_tflite(Some(plan))?.1)
    }

    /// The scales and zero points that a TFLite file gives the tensor that a value is, or is a piece of.
    ///
    /// # Errors
    /// If this is not a TFLite model, the value is not its own, or that part of the file is damaged.
    pub fn tflite_quantization(&self, value: ValueId) -> Result<Option<Quantization>> {
        let source = self.tflite_source()?;
        let value = self.graph()?.values.get(value).ok_or_else(|| err!(NotFound, "the value is not this model's"))?;
        source.quantization(value)
    }

    /// The signatures of a TFLite file.
    ///
    /// # Errors
    /// If this is not a TFLite model.
    pub fn tflite_signatures(&self) -> Result<&[SignatureDef]> {
        Ok(self.tflite_source()?.signatures())
    }

    pub(crate) fn tflite_source(&self) -> Result<&Source> {
        self.contents.loaded.tflite.as_deref().ok_or_else(|| err!(Usage, "this is not a TFLite model"))
    }

    pub(crate) fn tflite_bytes(&self, plan: Option<&Plan>) -> Result<Bytes> {
        match &self.contents.loaded.source {
            Some(bytes) if plan.is_none() && self.writing(None)?.changes.is_none() => Ok(bytes.clone()),
            _ => Ok(self.prepare_tflite(plan)?.0),
        }
    }

    fn prepare_tflite(&self, plan: Option<&Plan>) -> Result<(Bytes, Report)> {
        let source = self.tflite_source()?;
        let writing = self.writing(plan)?;
        let offset_of = |value: ValueId| plan?.offset_of(writing.graph[value].name());
        prepare(&writing, source, plan.is_some().then_some(&offset_of))
    }
}
