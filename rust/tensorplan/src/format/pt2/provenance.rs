//! Decodes a node's `metadata` on request. It only informs, so what is malformed in it is left out.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::schema::{Pairs, Text};
use crate::ir::Provenance;

pub(super) fn decode(json: &[u8]) -> Provenance {
    let mut provenance = Provenance::default();
    for (key, value) in serde_json::from_slice::<Pairs<'_, &RawValue>>(json).unwrap_or_default().iter() {
        let value = serde_json::from_str(value.get()).map_or(Cow::Borrowed(value.get()), |text: Text<'_>| text.0);
        match key {
            "nn_module_stack" => provenance.modules = value.split(';').filter_map(module).collect(),
            "stack_trace" => provenance.stack_trace = Some(value.into()),
            _ => provenance.other.push((key.into(), value.into())),
        }
    }
    provenance
}

/// The path and class in `key,path,class`. A path may hold commas: in brackets, as in `slice(None, 2, None)`, or
/// from the key of a `ModuleDict`, and then the key has as many.
fn module(entry: &str) -> Option<(String, String)> {
    let (key_and_path, class) = entry.rsplit_once(',')?;
    // PyTorch's stand-in for a node that one of its passes added, outside every module.
    if class == "_empty_nn_module_stack_from_metadata_hook" {
        return None;
    }
    let mut depth = 0i64;
    let mut commas = smallvec::SmallVec::<[usize; 4]>::new();
    for (at, byte) in key_and_path.bytes().enumerate() {
        match byte {
            b'(' | b'[' => depth += 1,
            b')' | b']' => depth -= 1,
            b',' if depth == 0 => commas.push(at),
            _ => {}
        }
    }
    Some((key_and_path.get(commas.get(commas.len() / 2)? + 1..)?.into(), class.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_may_hold_commas() {
        let stack = "L__self__,,M;L__self___h_slice_0,h.slice(None, 2, None).0,B;L__self__d.a,b@1,d.a,b,C";
        let modules = decode(format!(r#"{{"nn_module_stack": "{stack}"}}"#).as_bytes()).modules;
        let paths: Vec<_> = modules.iter().map(|module| &*module.0).collect();
        assert_eq!(paths, ["", "h.slice(None, 2, None).0", "d.a,b"]);
    }
}
