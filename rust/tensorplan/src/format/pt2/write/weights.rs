//! The two folders of weights. A blob that the source has is copied whole, so its views and ties stay as they are.

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;

use super::json::Object;
use super::records::tensor_meta;
use crate::error::Result;
use crate::format::Writing;
use crate::format::pt2::entries::Folder;
use crate::ir::{DType, Signature, Tensor, WeightKind};

/// The entries of the blobs that a folder's config lists.
pub(super) fn blobs(folder: Folder, config: &Object) -> Result<Vec<String>> {
    let blob =
        |(_, payload)| Ok(folder.entry(&Object::of(Some(payload))?.get::<String>("path_name")?.unwrap_or_default()));
    config.fields().map(blob).collect()
}

/// What a folder holds in the saved archive.
pub(super) struct Stored<'a> {
    pub config: Object<'a>,
    /// The entries of the source that it still names.
    pub kept: FxHashSet<String>,
    pub new: Vec<(String, Bytes)>,
}

fn targets(signature: &Signature) -> FxHashSet<&str> {
    signature.weights().into_iter().map(|(_, _, target)| target).collect()
}

/// `config` is the source's.
pub(super) fn store<'a>(model: &Writing, folder: Folder, config: Object<'a>) -> Result<Stored<'a>> {
    let graph = model.graph;
    let mut new = Vec::new();
    for (input, kind, name) in model.signature.weights() {
        let Some(id) = graph.root().find(input) else { continue };
        let is_new = !model.keeps_weight(id);
        let in_state_dict = matches!(kind, WeightKind::Parameter | WeightKind::Buffer);
        if let Some(tensor) = graph[id].weight().filter(|_| is_new && in_state_dict == (folder == Folder::Weights)) {
            new.push((name, kind, tensor));
        }
    }
    let gone = &targets(model.original_signature.unwrap_or(model.signature)) - &targets(model.signature);
    let mut listed = config.object("config")?;
    listed.retain(|name| !gone.contains(name));
    let kept: FxHashSet<_> = blobs(folder, &listed)?.into_iter().collect();

    let stem = if folder == Folder::Weights { "weight" } else { "tensor" };
    let mut free_names =
        (0..).map(|number: u64| format!("{stem}_{number}")).filter(|file| !kept.contains(&folder.entry(file)));
    // PyTorch reads a blob with the dtype of the first tensor that names it.
    let mut files = FxHashMap::<(usize, DType), String>::default();
    let mut blobs = Vec::new();
    for (name, kind, tensor) in new {
        let key = tensor.storage_key().map(|storage| (storage, tensor.dtype()));
        let file = match key.and_then(|key| files.get(&key)) {
            Some(tied) => tied.clone(),
            None => {
                let file = free_names.next().unwrap_or_default();
                let bytes = tensor.has_data().then(|| tensor.storage().bytes()).transpose();
                blobs.push((folder.entry(&file), bytes.map_err(|error| error.at_value(name))?.unwrap_or_default()));
                files.extend(key.map(|key| (key, file.clone())));
                file
            }
        };
        let meta = meta(tensor).map_err(|error| error.at_value(name))?;
        let is_param = kind == WeightKind::Parameter;
        listed.set(name, json!({"path_name": file, "is_param": is_param, "use_pickle": false, "tensor_meta": meta}));
    }
    Ok(Stored { config: config.with("config", listed), kept, new: blobs })
}

fn meta(tensor: &Tensor) -> Result<serde_json::Value> {
    let int = |number: &i64| json!({"as_int": number});
    let dims = [tensor.shape(), tensor.strides()].map(|numbers| numbers.iter().map(int).collect());
    let device = json!({"type": if tensor.has_data() { "cpu" } else { "meta" }, "index": null});
    tensor_meta(tensor.dtype(), dims, &int(&tensor.offset()), &device)
}
