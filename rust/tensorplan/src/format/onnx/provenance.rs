//! Where a node came from, as PyTorch's two exporters record it: the newer in `metadata_props`, the older in the
//! node's name and `doc_string`.

use prost::Message;

use super::proto;
use crate::ir::Provenance;

pub(super) fn of_node(message: &[u8]) -> Provenance {
    let notes = proto::NodeNotes::decode(message).unwrap_or_default();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut provenance = Provenance::default();
    let mut paths = Vec::new();
    let mut classes = Vec::new();
    for entry in &notes.metadata_props {
        let value = text(&entry.value);
        match &*entry.key {
            b"pkg.torch.onnx.name_scopes" => paths = strings(&value),
            b"pkg.torch.onnx.class_hierarchy" => classes = strings(&value),
            b"pkg.torch.onnx.stack_trace" => provenance.stack_trace = Some(value),
            key => provenance.other.push((text(key), value)),
        }
    }
    // The last scope is the operator itself.
    if paths.pop().is_none() {
        paths = paths_in_name(&text(&notes.name));
    }
    provenance.modules = paths.into_iter().zip(classes.into_iter().chain(std::iter::repeat(String::new()))).collect();
    let doc = text(&notes.doc_string);
    if provenance.stack_trace.is_none() && doc.contains(".py") {
        provenance.stack_trace = Some(doc);
    } else if !doc.is_empty() {
        provenance.other.push(("doc_string".into(), doc));
    }
    provenance.stack_trace.take_if(|trace| trace.is_empty());
    provenance
}

/// The items of a Python list of plain strings, `['', 'layers.0']`.
fn strings(list: &str) -> Vec<String> {
    list.split('\'').skip(1).step_by(2).map(String::from).collect()
}

/// The modules around `/encoder/layer.0/Add`: the root, `encoder` and `encoder.layer.0`.
fn paths_in_name(name: &str) -> Vec<String> {
    /// Each path repeats the one before it, so their size is quadratic in their number.
    const DEEPEST: usize = 64;
    let Some(scoped) = name.strip_prefix('/') else { return Vec::new() };
    let mut paths = vec![String::new()];
    let mut path = String::new();
    let mut previous = "";
    let scopes = scoped.rsplit_once('/').map_or("", |(scopes, _operator)| scopes);
    for scope in scopes.split('/').filter(|scope| !scope.is_empty()).take(DEEPEST) {
        // A numbered child repeats the name of its container: `/layer1/layer1.0/conv1`.
        match scope.strip_prefix(previous).filter(|rest| rest.starts_with('.')) {
            Some(number) => path.push_str(number),
            None => path.extend([if path.is_empty() { "" } else { "." }, scope]),
        }
        paths.push(path.clone());
        previous = scope;
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    fn provenance(name: &'static str, entries: &[(&'static str, &'static str)]) -> Provenance {
        let entries = entries.iter().map(|&(key, value)| proto::Entry { key: key.into(), value: value.into() });
        let notes = proto::NodeNotes { name: name.into(), metadata_props: entries.collect(), ..Default::default() };
        of_node(&notes.encode_to_vec())
    }

    #[test]
    fn a_scoped_name_gives_the_module() {
        for (name, path) in [
            ("/encoder/layer.0/Add_1", "encoder.layer.0"),
            ("/layer1/layer1.0/downsample/downsample.1/Conv", "layer1.0.downsample.1"),
            ("/Add", ""),
            ("node_Add_7", ""),
        ] {
            assert_eq!(provenance(name, &[]).module_path(), path);
        }
    }

    #[test]
    fn metadata_gives_modules_classes_and_the_stack() {
        let entries = [
            ("pkg.torch.onnx.class_hierarchy", "['Net', 'torch.nn.Linear', 'aten.linear.default']"),
            ("pkg.torch.onnx.name_scopes", "['', 'layers.0', 'linear']"),
            ("pkg.torch.onnx.stack_trace", "File \"net.py\", line 3"),
            ("note", "kept"),
        ];
        let found = provenance("/ignored/Gemm", &entries);
        assert_eq!(found.modules, [("".into(), "Net".into()), ("layers.0".into(), "torch.nn.Linear".into())]);
        assert_eq!(found.stack_trace.as_deref(), Some("File \"net.py\", line 3"));
        assert_eq!(found.other, [("note".into(), "kept".into())]);
    }
}
