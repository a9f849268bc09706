//! What only a TFLite model has: quantisation, named signatures, and an arena in TFLite Micro.

use bytes::Bytes;

use super::Model;
use crate::error::{ErrorKind, Result, err};
use crate::format::tflite::{Quantization, Report, SignatureDef, Source, Stored, prepare};
use crate::ir::ValueId;
use crate::plan::Plan;
use crate::shrink::Judge;
use crate::shrink::tflite::Micro;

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

    fn tflite_source(&self) -> Result<&Source> {
        self.contents.loaded.tflite.as_deref().ok_or_else(|| err!(Usage, "this is not a TFLite model"))
    }

    pub(crate) fn tflite_bytes(&self, plan: Option<&Plan>) -> Result<Bytes> {
        match &self.contents.loaded.source {
            Some(bytes) if plan.is_none() && self.writing(None)?.changes.is_none() => Ok(bytes.clone()),
            _ => Ok(self.prepare_tflite(plan)?.0),
        }
    }

    /// Calls `shrink` with what judges rewrites by TFLite Micro's needs, or with none if the file must not change.
    pub(super) fn with_tflite_judge<T>(
        &self,
        before: &Plan,
        shrink: impl FnOnce(Option<&Judge<Self>>) -> Result<T>,
    ) -> Result<T> {
        let report = self.tflite_report(before)?;
        let rewritten = |model: &Self, plan: &Plan| match model.tflite_report(plan) {
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
            report => report.map(|report| report.is_sure.then(|| need(&report))),
        };
        let judge = Judge {
            form: &Micro { file: self.tflite_source()?, options: before.options() },
            need: &rewritten,
            before: need(&report),
            fixed: need(&report).saturating_sub(report.head_bytes),
        };
        shrink(Some(&judge).filter(|_| report.stored != Stored::AlreadyPlanned))
    }

    fn prepare_tflite(&self, plan: Option<&Plan>) -> Result<(Bytes, Report)> {
        let source = self.tflite_source()?;
        let writing = self.writing(plan)?;
        let offset_of = |value: ValueId| plan?.offset_of(writing.graph[value].name());
        prepare(&writing, source, plan.is_some().then_some(&offset_of))
    }
}

/// The whole arena where that is known, and otherwise the head with the tail's growth.
fn need(report: &Report) -> u64 {
    report.arena_bytes.unwrap_or(report.stock_head_bytes.saturating_add_signed(report.arena_change_bytes))
}
