//! A plan as a C header. Nothing from the model reaches it but ASCII letters, digits and underscores.

use rustc_hash::FxHashSet;

use super::Model;
use crate::error::{Hint, Result, ensure, listing};
use crate::format::Format;
use crate::ir::{Operand, show_dims};
use crate::plan::{Placement, Plan};

/// C promises to tell 63 characters of a macro's name apart, and compilers far more.
const LONGEST_NAME: usize = 96;

const TFLITE_NOTE: &str = "\
/* In TFLite Micro this arena is only the head: kTensorArenaSize must also hold the tail and the kernels' scratch.
 * The offsets hold only for a file that stores this plan. MicroInterpreter::input() and output() hold for any. */\n";

/// Capitals and digits, with one underscore for each run of anything else.
fn identifier(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let joined: String = words.collect::<Vec<_>>().join("_").chars().take(LONGEST_NAME).collect();
    joined.trim_end_matches('_').to_ascii_uppercase()
}

/// From the first element to the end of the last, with each dim at its largest.
fn bytes(placement: &Placement) -> Option<u64> {
    let sizes = |dims: &[i64]| dims.iter().map(|&dim| u64::try_from(dim).ok()).collect::<Option<Vec<_>>>();
    let shape = sizes(placement.max_shape())?;
    let elements = match placement.strides().and_then(sizes) {
        Some(strides) if !shape.contains(&0) => shape
            .iter()
            .zip(strides)
            .try_fold(1_u64, |end, (size, stride)| end.checked_add((size - 1).checked_mul(stride)?)),
        _ => shape.iter().try_fold(1_u64, |count, &size| count.checked_mul(size)),
    };
    Some(elements?.checked_mul(placement.dtype().bits().into())?.div_ceil(8)).filter(|_| placement.dtype().bits() > 0)
}

fn describe(placement: &Placement) -> String {
    let dims = |dims: &[i64]| {
        show_dims(&Vec::from_iter(dims.iter().map(|&dim| if dim < 0 { "?".into() } else { dim.to_string() })))
    };
    let strides = placement.strides().map(|strides| format!(", strides {}", dims(strides))).unwrap_or_default();
    format!("{} {}{strides}", placement.dtype(), dims(placement.shape()))
}

impl Model {
    /// A C header with the size and alignment of the plan's arena, and the offset and size of each of the caller's inputs
    /// and outputs. Every macro starts with `prefix`, in capitals. A tensor outside the arena gets no offset.
    ///
    /// # Errors
    /// If the plan does not pass [`Self::verify`], or some tensor has no bound and so no place.
    pub fn c_header(&self, plan: &Plan, prefix: &str) -> Result<String> {
        self.verify(plan)?;
        ensure!(
            plan.needs_bounds().is_empty(),
            Plan => Hint::GiveBounds { names: plan.needs_bounds().into() },
            "the plan is incomplete, since it has no place for {}",
            listing(plan.unbounded())
        );
        let mut prefix = identifier(prefix);
        if !prefix.starts_with(|c: char| c.is_ascii_alphabetic()) {
            prefix = identifier(&format!("model_{prefix}"));
        }
        let mut text = format!(
            "/* A memory plan, written by tensorplan. Sizes and offsets are in bytes. */\n{}\
             #ifndef {prefix}_PLAN_H\n#define {prefix}_PLAN_H\n\n\
             #define {prefix}_ARENA_SIZE {}\n#define {prefix}_ARENA_ALIGNMENT {}\n",
            if self.format() == Format::Tflite { TFLITE_NOTE } else { "" },
            plan.arena_bytes(),
            plan.options().alignment
        );
        let signature = self.signature()?;
        let inputs = signature.user_inputs().map(Some).enumerate().map(|(place, name)| ("input", place, name));
        let outputs =
            signature.user_outputs().map(Operand::name).enumerate().map(|(place, name)| ("output", place, name));
        let mut taken = FxHashSet::default();
        for (side, place, name) in inputs.chain(outputs) {
            let Some((name, placement)) = name.and_then(|name| Some((name, plan.placement(name)?))) else { continue };
            let own = Some(identifier(name)).filter(|own| !own.is_empty()).unwrap_or_else(|| place.to_string());
            let mut stem = format!("{prefix}_{}_{own}", side.to_ascii_uppercase());
            while !taken.insert(stem.clone()) {
                stem = format!("{stem}_{place}");
            }
            let offset = plan.offset_of(name).filter(|_| !placement.may_alias());
            let note = match (offset, placement.buffer()) {
                (Some(_), _) => "",
                (None, Some(_)) => "; where it lies is known only after a run",
                (None, None) => "; outside the arena",
            };
            text += &format!("\n/* {side} {place}: {}{note} */\n", describe(placement));
            text.extend(offset.map(|offset| format!("#define {stem}_OFFSET {offset}\n")));
            text.extend(bytes(placement).map(|bytes| format!("#define {stem}_BYTES {bytes}\n")));
        }
        Ok(text + "\n#endif\n")
    }
}
