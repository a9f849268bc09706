//! Opening a model, and the roots of everything that can be read from one.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use tensorplan::{BlockId, ErrorKind, LoadOptions, Model, Result, class};

use crate::boundary::{Text, answer, array, at, c_str, cached, fail, given, owned, owned_text, release, utf8};
use crate::graph::tp_graph;
use crate::item::tp_item;
use crate::status::{guard, tp_status};
use crate::tensor::tp_tensor;

/// How to open a file.
#[derive(Default)]
pub struct tp_load_options(LoadOptions);

/// An open model. It never changes.
pub struct tp_model {
    pub(crate) model: Arc<Model>,
    format: Text,
    producer: Text,
    warnings: Vec<Text>,
    weights: OnceLock<tp_item>,
    module: OnceLock<tp_item>,
    graph: OnceLock<tp_graph>,
}

impl tp_model {
    fn open(options: Option<&tp_load_options>, open: impl FnOnce(&LoadOptions) -> Result<Model>) -> Result<*mut Self> {
        open(&options.unwrap_or(&tp_load_options::default()).0).map(Self::owned)
    }

    pub(crate) fn owned(model: Model) -> *mut Self {
        owned(Self {
            format: Text::new(model.format().name()),
            producer: Text::new(model.producer()),
            warnings: Text::messages(model.warnings()),
            weights: OnceLock::new(),
            module: OnceLock::new(),
            graph: OnceLock::new(),
            model: Arc::new(model),
        })
    }

    fn weights(&self) -> &tp_item {
        self.weights.get_or_init(|| {
            let weights = self.model.weights().iter();
            tp_item::list(weights.map(|(name, it)| tp_item::of_tensor(&it.tensor).called(name, it.kind.name())))
        })
    }
}

#[cfg(unix)]
pub(crate) fn as_path(path: &CStr) -> Result<&Path> {
    Ok(Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(path.to_bytes())))
}

#[cfg(not(unix))]
pub(crate) fn as_path(path: &CStr) -> Result<&Path> {
    path.to_str().map(Path::new).or_else(|_| fail(ErrorKind::Usage, "path is not UTF-8"))
}

/// The default options. Owned: tp_load_options_free.
#[unsafe(no_mangle)]
pub extern "C" fn tp_load_options_new(options: Option<&mut MaybeUninit<*mut tp_load_options>>) -> tp_status {
    answer(options, || Ok(owned(tp_load_options::default())))
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn tp_load_options_free(options: Option<Box<tp_load_options>>) {
    release(options);
}

/// Picks one program of an archive that holds several.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_load_options_set_program(
    options: Option<&mut tp_load_options>,
    name: *const c_char,
) -> tp_status {
    guard(|| {
        // SAFETY: the header's rule for text.
        given(options, "options")?.0.program = Some(unsafe { utf8(name, "name") }?.into());
        Ok(())
    })
}

/// Sets a cap on what a file may cost, such as "nodes" or "inflated_bytes". The error for a wrong name lists them all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_load_options_set_limit(
    options: Option<&mut tp_load_options>,
    name: *const c_char,
    cap: u64,
) -> tp_status {
    guard(|| {
        // SAFETY: the header's rule for text.
        let (limits, name) = (&mut given(options, "options")?.0.limits, unsafe { utf8(name, "name") }?);
        let mut caps = serde_json::json!(limits);
        caps[name] = cap.into();
        *limits = serde_json::from_value(caps).or_else(|error| fail(ErrorKind::Usage, error.to_string()))?;
        Ok(())
    })
}

/// Maps a file and reads all but its weights. The file must not change while the model or a plan of it is in use.
/// NULL options are the defaults. Owned: tp_model_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_model_open(
    path: *const c_char,
    options: Option<&tp_load_options>,
    model: Option<&mut MaybeUninit<*mut tp_model>>,
) -> tp_status {
    answer(model, || {
        // SAFETY: the header's rule for text.
        tp_model::open(options, |options| Model::open_with(as_path(unsafe { c_str(path, "path") }?)?, options))
    })
}

/// Reads a model from a copy of these bytes. NULL options are the defaults. Owned: tp_model_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_model_open_copy(
    data: *const c_void,
    size: usize,
    options: Option<&tp_load_options>,
    model: Option<&mut MaybeUninit<*mut tp_model>>,
) -> tp_status {
    answer(model, || {
        // SAFETY: the header's rule for arrays.
        let (data, mut copy) = (unsafe { array(data.cast::<u8>(), size, "data") }?, Vec::new());
        copy.try_reserve_exact(size)
            .or_else(|_| fail(ErrorKind::Limit, format!("there is no memory for a copy of {size} bytes")))?;
        copy.extend_from_slice(data);
        tp_model::open(options, |options| Model::from_bytes(copy, options))
    })
}

/// Reads a model from these bytes, and keeps the pointer. They must stay, unchanged, until the model and every plan,
/// dynamic plan and shrunk model of it are freed. NULL options are the defaults. Owned: tp_model_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_model_open_memory(
    data: *const c_void,
    size: usize,
    options: Option<&tp_load_options>,
    model: Option<&mut MaybeUninit<*mut tp_model>>,
) -> tp_status {
    answer(model, || {
        // SAFETY: the caller keeps the bytes for as long as any handle that can reach them.
        let data: &'static [u8] = unsafe { array(data.cast(), size, "data") }?;
        tp_model::open(options, |options| Model::from_bytes(data, options))
    })
}

/// Frees a model, and all that is borrowed from it. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn tp_model_free(model: Option<Box<tp_model>>) {
    release(model);
}

/// "pt2", "onnx", "tflite", "torchscript" or "checkpoint". Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_model_format(
    model: Option<&tp_model>,
    format: Option<&mut MaybeUninit<*const c_char>>,
) -> tp_status {
    answer(format, || given(model, "model")?.format.pointer())
}

/// The release that wrote the file, or "". Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_model_producer(
    model: Option<&tp_model>,
    producer: Option<&mut MaybeUninit<*const c_char>>,
) -> tp_status {
    answer(producer, || given(model, "model")?.producer.pointer())
}

/// How many things the reader could not use.
#[unsafe(no_mangle)]
pub extern "C" fn tp_model_warning_count(
    model: Option<&tp_model>,
    count: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer(count, || Ok(given(model, "model")?.warnings.len()))
}

/// One of them. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_model_warning(
    model: Option<&tp_model>,
    index: usize,
    warning: Option<&mut MaybeUninit<*const c_char>>,
) -> tp_status {
    answer(warning, || at(&given(model, "model")?.warnings, index, "warning")?.pointer())
}

/// A list of tensors, each with its qualified name and its role. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_model_weights(
    model: Option<&tp_model>,
    list: Option<&mut MaybeUninit<*const tp_item>>,
) -> tp_status {
    answer(list, || Ok(given(model, "model")?.weights()))
}

/// The weight with a qualified name, such as "layers.0.weight". Borrowed from the model.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_model_weight(
    model: Option<&tp_model>,
    name: *const c_char,
    tensor: Option<&mut MaybeUninit<*const tp_tensor>>,
) -> tp_status {
    answer(tensor, || {
        // SAFETY: the header's rule for text.
        let (model, name) = (given(model, "model")?, unsafe { utf8(name, "name") }?);
        match model.model.weights().index_of(name) {
            Some(index) => Ok(at(model.weights().children()?, index, "weight")?.tensor()?),
            None => fail(ErrorKind::NotFound, format!("no weight is called {name:?}")),
        }
    })
}

/// The root of the tree of modules: an object, whose children are its slots in order. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_model_module(
    model: Option<&tp_model>,
    object: Option<&mut MaybeUninit<*const tp_item>>,
) -> tp_status {
    answer(object, || {
        let model = given(model, "model")?;
        Ok(cached(&model.module, || Ok(tp_item::of_value(&class::Value::Object(model.model.module()?.clone()))))?)
    })
}

/// The top level of the graph, whose inputs and outputs are the signature. TP_ERROR_UNSUPPORTED if the file has
/// weights alone. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_model_graph(
    model: Option<&tp_model>,
    graph: Option<&mut MaybeUninit<*const tp_graph>>,
) -> tp_status {
    answer(graph, || {
        let model = given(model, "model")?;
        Ok(cached(&model.graph, || tp_graph::new(&model.model, BlockId::ROOT))?)
    })
}

/// The signature as a .pt2 archive spells it. Owned: tp_text_free.
#[unsafe(no_mangle)]
pub extern "C" fn tp_model_signature_json(
    model: Option<&tp_model>,
    json: Option<&mut MaybeUninit<*mut c_char>>,
) -> tp_status {
    answer(json, || owned_text(given(model, "model")?.model.signature()?.to_json()))
}
