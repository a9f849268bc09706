//! Finds a program's weights, as raw blobs (2.9 and later) or in nested archives, and ties its inputs to them.
//! No element is read.

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::schema::{self, Payload, PayloadConfig, Symbolic, TensorMeta};
use crate::error::{Result, bail, ensure, listing};
use crate::format::archive::Archive;
use crate::format::pickle;
use crate::ir::{
    DType, Fact, GraphBuilder, Layout, Signature, Storage, Tensor, Weight, WeightKind, Weights, show_dims,
};
use crate::limits::Limits;
use crate::sym::Expr;

/// A [`TensorMeta`] in plain numbers.
struct View {
    dtype: Option<DType>,
    shape: Vec<i64>,
    strides: Vec<i64>,
    offset: i64,
    strided: bool,
    on_meta: bool,
}

fn plain(entry: &Symbolic<'_>) -> Result<i64> {
    match entry {
        Symbolic::Int(value) => Ok(*value),
        Symbolic::Expr { hint: Some(schema::Hint { as_int: Some(hint) }), .. } => Ok(hint.saturated()),
        _ => bail!(Format, "a size or stride of a weight is not an integer"),
    }
}

impl View {
    fn parse(text: &str, limits: &Limits) -> Result<Self> {
        let meta: TensorMeta<'_> = schema::parse(text)?;
        limits.check_rank(meta.sizes.len())?;
        Ok(Self {
            dtype: schema::dtype(meta.dtype),
            shape: meta.sizes.iter().map(plain).collect::<Result<_>>()?,
            strides: meta.strides.iter().map(plain).collect::<Result<_>>()?,
            offset: plain(&meta.storage_offset)?,
            strided: schema::layout(meta.layout) == Some(Layout::Strided),
            on_meta: &*meta.device.kind == "meta",
        })
    }

    fn over(&self, dtype: DType, archive: &Archive, blob: &str) -> Result<Tensor> {
        if !self.strided {
            return Tensor::dense(dtype, &self.shape, Storage::absent("its layout is not strided"));
        }
        let storage = match self.on_meta {
            true => Storage::absent("it is on the meta device, so the file has no data for it"),
            false => match archive.storage(blob)? {
                empty if empty.len() == 0 && !self.shape.contains(&0) => {
                    Storage::absent("it is a fake tensor, so the file has no data for it")
                }
                storage => storage,
            },
        };
        Tensor::new(dtype, &self.shape, &self.strides, self.offset, storage)
    }
}

/// The tensors in an archive, by qualified name.
pub(super) struct Found<'a> {
    archive: &'a Archive,
    limits: &'a Limits,
    tensors: IndexMap<Arc<str>, Weight, FxBuildHasher>,
    /// Weights that are there, but not as a plain tensor.
    opaque: rustc_hash::FxHashSet<String>,
    warnings: Vec<String>,
}

impl<'a> Found<'a> {
    pub(super) fn new(archive: &'a Archive, limits: &'a Limits) -> Self {
        let (tensors, opaque, warnings) = Default::default();
        Self { archive, limits, tensors, opaque, warnings }
    }

    /// Reads a `torch.save` archive: a dict, or with `name` one tensor. All but parameters are of `kind`.
    pub(super) fn add_pickled(&mut self, entry: &str, name: &str, kind: WeightKind) -> Result<()> {
        // An empty dict of constants is saved as no bytes at all.
        if self.archive.size(entry)? == 0 {
            return Ok(());
        }
        let nested = self.archive.nested(entry)?;
        let (weights, warnings) = pickle::read_tensors(&nested, name, self.limits).map_err(|error| error.at(entry))?;
        for (name, weight) in weights.iter() {
            let kind = if weight.kind == WeightKind::Parameter { weight.kind } else { kind };
            self.tensors.insert(name.into(), Weight { kind, tensor: weight.tensor.clone() });
            // The tensors inside a subclass are named as its attributes.
            self.opaque.extend(name.rsplit_once('.').map(|(outer, _)| outer.to_string()));
        }
        self.warnings.extend(warnings);
        Ok(())
    }

    /// Reads the blobs that `folder/config` lists.
    pub(super) fn add_listed(&mut self, folder: &str, config: &str, kind: WeightKind) -> Result<()> {
        let entry = format!("{folder}/{config}");
        let json = self.archive.read(&entry)?;
        let listed: PayloadConfig<'_> = super::text(&json).and_then(schema::parse).map_err(|error| error.at(&entry))?;
        let (mut views, mut pickles) = (FxHashMap::default(), rustc_hash::FxHashSet::default());
        for (name, Payload { path_name, is_param, use_pickle, tensor_meta }) in listed.config.iter() {
            // Custom objects have no tensor_meta.
            let Some(meta) = tensor_meta.map(|meta| meta.get()) else { continue };
            let blob = [folder, path_name].join("/");
            let kind = if *is_param { WeightKind::Parameter } else { kind };
            if *use_pickle {
                self.opaque.insert(name.into());
                // A tied subclass names its blob again; its inner tensors are listed under its first name.
                if pickles.insert(blob.clone()) {
                    self.add_pickled(&blob, name, kind)?;
                }
                continue;
            }
            let at = |error: crate::Error| error.at(format_args!("{entry}: {name}"));
            let view: &View = match views.entry(meta) {
                std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
                std::collections::hash_map::Entry::Vacant(new) => {
                    new.insert(View::parse(meta, self.limits).map_err(at)?)
                }
            };
            let Some(dtype) = view.dtype else {
                self.warnings.push(format!("the weight {name} is left out: its dtype is unknown"));
                continue;
            };
            let tensor = Arc::new(view.over(dtype, self.archive, &blob).map_err(at)?);
            self.tensors.insert(name.into(), Weight { kind, tensor });
        }
        Ok(())
    }

    /// Ties each weight input to its tensor. Gives the signature's weights, then the others, and the warnings.
    pub(super) fn tie(mut self, builder: &mut GraphBuilder, signature: &Signature) -> Result<(Weights, Vec<String>)> {
        let (mut weights, mut missing) = (IndexMap::<_, _, FxBuildHasher>::default(), Vec::new());
        for (input, kind, name) in signature.weights() {
            // The signature's lint reports an input that the graph lacks.
            let Some(value) = builder.find(input) else { continue };
            let declared = builder.graph()[value].declared.as_deref();
            let (name, tensor) = match self.tensors.get_key_value(name) {
                Some((name, Weight { tensor, .. })) => {
                    declared.map_or(Ok(()), |fact| check_fits(name, tensor, fact))?;
                    (name.clone(), tensor.clone())
                }
                None => {
                    let why = if self.opaque.contains(name) {
                        "it is not a plain tensor; the tensors in a subclass are weights of their own, below its name"
                    } else {
                        missing.push(name);
                        "the archive does not hold it"
                    };
                    let Some((dtype, shape)) = declared.and_then(|fact| fact.dtype().zip(fact.static_shape())) else {
                        continue;
                    };
                    (
                        name.into(),
                        Arc::new(Tensor::dense(dtype, &shape, Storage::absent(why)).map_err(|error| error.at(name))?),
                    )
                }
            };
            builder.set_weight(value, tensor.clone(), false)?;
            weights.insert(name, Weight { kind, tensor });
        }
        if !missing.is_empty() {
            self.warnings.push(format!("the archive has no data for these weights: {}", listing(missing)));
        }
        for (name, weight) in self.tensors {
            weights.entry(name).or_insert(weight);
        }
        Ok((weights.into_iter().collect(), self.warnings))
    }
}

/// A plan counts a weight by what the graph declares, and a runtime reads it by what is stored.
fn check_fits(name: &str, tensor: &Tensor, declared: &Fact) -> Result<()> {
    let agree = |(dim, &size): (&Expr, &i64)| dim.as_int().is_none_or(|dim| dim == size);
    let same_shape = |dims: &[Expr]| dims.len() == tensor.shape().len() && dims.iter().zip(tensor.shape()).all(agree);
    let fits = declared.dtype().is_none_or(|dtype| dtype == tensor.dtype()) && declared.shape().is_none_or(same_shape);
    ensure!(
        fits,
        Format,
        "the weight {name} is stored as {} {}, but the graph takes {declared}",
        tensor.dtype(),
        show_dims(tensor.shape())
    );
    Ok(())
}
