//! Reads what `torch.save` writes. The pickle only ever builds data: a global that is not one of PyTorch's tensor
//! constructors is an opaque value, and none is called.

mod arrays;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzz;
mod machine;
mod names;
mod shard;
mod tensors;
#[cfg(test)]
mod tests;

use bytes::Bytes;

pub(crate) use machine::{Id, Item, Pickle};
pub(crate) use names::Names;
pub(crate) use shard::read_shard;
pub(crate) use tensors::{IN_PARTS, Tensors, schema_dtype};

use super::archive::Archive;
use super::{Format, Loaded};
use crate::Limits;
use crate::error::{Result, listing};
use crate::ir::{Storage, Weights};

/// The files of an archive, named from its root folder.
pub(crate) trait Entries {
    /// All their names, in the archive's order.
    fn names(&self) -> Vec<&str>;

    /// The contents of one.
    fn read(&self, name: &str) -> Result<Bytes>;

    /// The same, without reading it.
    fn storage(&self, name: &str) -> Result<Storage>;
}

impl Entries for Archive {
    fn names(&self) -> Vec<&str> {
        Archive::names(self).collect()
    }

    fn read(&self, name: &str) -> Result<Bytes> {
        Archive::read(self, name)
    }

    fn storage(&self, name: &str) -> Result<Storage> {
        Archive::storage(self, name)
    }
}

/// The tensors of a `torch.save` archive by dotted name, and warnings. Names begin with `root_name`, if it is not empty.
pub(crate) fn read_tensors(entries: &dyn Entries, root_name: &str, limits: &Limits) -> Result<(Weights, Vec<String>)> {
    let data = entries.read("data.pkl")?;
    let mut names = Names::new(limits);
    let pickle = Pickle::read(&data, limits).map_err(|error| error.at("data.pkl"))?;
    let mut tensors = Tensors::new(&pickle, entries, "data", limits);
    names.gather(&mut tensors, pickle.root, root_name).map_err(|error| error.at("data.pkl"))?;
    let unused = tensors.unused_storages();
    if names.warnings.is_empty() && !unused.is_empty() {
        names.warnings.push(format!("no tensor that has a name lies in these entries: {}", listing(unused)));
    }
    Ok((names.weights.into_iter().collect(), names.warnings))
}

/// A `torch.save` archive as a model that has weights alone.
pub(crate) fn read_checkpoint(entries: &dyn Entries, limits: &Limits) -> Result<Loaded> {
    let (weights, warnings) = read_tensors(entries, "", limits)?;
    Ok(Loaded { warnings, ..Loaded::new(Format::Checkpoint, None, weights) })
}
