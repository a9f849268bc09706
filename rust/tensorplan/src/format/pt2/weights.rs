//! Finds a program's weights, as raw blobs (2.9 and later) or in nested archives, and ties its inputs to them.
//! No element is read.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::entries::Folder;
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
    /// Those that came from pickles. The tensors inside a subclass are named as its attributes, and so lie together.
    pickled: BTreeMap<Arc<str>, Arc<Tensor>>,
    warnings: Vec<String>,
}

impl<'a> Found<'a> {
    pub(super) fn new(archive: &'a Archive, limits: &'a Limits) -> Self {
        let (tensors, pickled, warnings) = Default::default();
        Self { archive, limits, tensors, pickled, warnings }
    }

    /// Reads a `torch.save` archive: a dict, or with `name` one tensor.
    fn unpickle(&mut self, entry: &str, name: &str) -> Result<Weights> {
        // An empty dict of constants is saved as no bytes at all.
        if self.archive.size(entry)? == 0 {
            return Ok(Weights::default());
        }
        let nested = self.archive.nested(entry)?;
        let (weights, warnings) = pickle::read_tensors(&nested, name, self.limits).map_err(|error| error.at(entry))?;
        self.warnings.extend(warnings);
        Ok(weights)
    }

    /// All but parameters are of `kind`.
    fn add_unpickled(&mut self, name: Arc<str>, weight: &Weight, kind: WeightKind) -> Result<()> {
        let kind = if weight.kind == WeightKind::Parameter { weight.kind } else { kind };
        self.pickled.insert(name.clone(), weight.tensor.clone());
        self.tensors.insert(name, Weight { kind, tensor: weight.tensor.clone() });
        self.limits.check_pickle_size(self.pickled.len())
    }

    /// Reads a `torch.save` archive that holds a dict.
    pub(super) fn add_pickled(&mut self, entry: &str, kind: WeightKind) -> Result<()> {
        self.unpickle(entry, "")?.iter().try_for_each(|(name, weight)| self.add_unpickled(name.into(), weight, kind))
    }

    fn parts_of(&self, name: &str) -> Box<[Arc<Tensor>]> {
        if self.pickled.is_empty() {
            return Box::default();
        }
        let prefix = Arc::<str>::from(format!("{name}."));
        let below = self.pickled.range(prefix.clone()..).take_while(|(name, _)| name.starts_with(&*prefix));
        below.map(|(_, part)| part.clone()).collect()
    }

    /// Reads the blobs that a program has in a folder.
    pub(super) fn add_listed(&mut self, folder: Folder, program: &str, kind: WeightKind) -> Result<()> {
        let entry = folder.config(program);
        let json = self.archive.read(&entry)?;
        let listed: PayloadConfig<'_> = super::text(&json).and_then(schema::parse).map_err(|error| error.at(&entry))?;
        let mut views = FxHashMap::default();
        let mut pickles = FxHashMap::<String, (&str, Weights)>::default();
        for (name, Payload { path_name, is_param, use_pickle, tensor_meta }) in listed.config.iter() {
            // Custom objects have no tensor_meta.
            let Some(meta) = tensor_meta.map(|meta| meta.get()) else { continue };
            let blob = folder.entry(path_name);
            let kind = if *is_param { WeightKind::Parameter } else { kind };
            if *use_pickle {
                // A tied subclass names its blob again.
                let (first, weights) = match pickles.entry(blob) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        let weights = self.unpickle(new.key(), name)?;
                        new.insert((name, weights))
                    }
                };
                for (inner, weight) in weights.iter() {
                    let below = inner.strip_prefix(*first).unwrap_or_default();
                    self.add_unpickled([name, below].concat().into(), weight, kind)?;
                }
                continue;
            }
            let at = |error: crate::Error| error.at(format_args!("{entry}: {name}"));
            let view: &View = match views.entry(meta) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(View::parse(meta, self.limits).map_err(at)?),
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

    /// The tensor of a weight input, with its parts. One that the archive lacks is as the graph declares it.
    fn find<'n>(
        &self,
        name: &'n str,
        declared: Option<&Fact>,
        missing: &mut Vec<&'n str>,
    ) -> Result<Option<(Arc<str>, Arc<Tensor>)>> {
        let parts = self.parts_of(name);
        if let Some((name, Weight { tensor, .. })) = self.tensors.get_key_value(name) {
            let whole = if parts.is_empty() { tensor.clone() } else { Tensor::clone(tensor).with_parts(parts).into() };
            return Ok(Some((name.clone(), whole)));
        }
        missing.extend(parts.is_empty().then_some(name));
        let Some((dtype, shape)) = declared.and_then(|fact| fact.dtype().zip(fact.static_shape())) else {
            return Ok(None);
        };
        let hollow = |why| Tensor::dense(dtype, &shape, Storage::absent(why)).map_err(|error| error.at(name));
        let tensor = match parts.is_empty() {
            true => hollow("the archive does not hold it")?,
            false => hollow(pickle::IN_PARTS)?.into_wrapper().with_parts(parts),
        };
        Ok(Some((name.into(), tensor.into())))
    }

    /// Ties each weight input to its tensor. Gives the signature's weights, then the others, and the warnings.
    pub(super) fn tie(mut self, builder: &mut GraphBuilder, signature: &Signature) -> Result<(Weights, Vec<String>)> {
        let mut weights = IndexMap::<Arc<str>, Weight, FxBuildHasher>::default();
        let mut missing = Vec::new();
        for (input, kind, name) in signature.weights() {
            // The signature's lint reports an input that the graph lacks.
            let Some(value) = builder.find(input) else { continue };
            let declared = builder.graph()[value].declared.as_deref();
            let (name, tensor) = match weights.get_key_value(name) {
                Some((name, Weight { tensor, .. })) => (Arc::clone(name), tensor.clone()),
                None => match self.find(name, declared, &mut missing)? {
                    Some(found) => found,
                    None => continue,
                },
            };
            declared.map_or(Ok(()), |fact| check_fits(&name, &tensor, fact))?;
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
