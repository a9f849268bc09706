//! A shard of `torch.distributed.checkpoint`: one `torch.save` archive for each item, end to end. The items' names are in
//! the pickle `.metadata` beside it.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;

use super::machine::Pickle;
use super::read_tensors;
use super::tensors::dims;
use crate::Limits;
use crate::error::{Result, ensure, err, listing};
use crate::format::archive::Archive;
use crate::format::{Format, Loaded, map_file};

const METADATA: &str = ".metadata";

/// The zip64 end record, its locator and the plain end record, with which PyTorch closes every archive.
const TRAILER: usize = 56 + 20 + 22;

/// Where the last archive in `bytes` starts. Its locator gives the end record's distance from there.
fn last_start(bytes: &[u8]) -> Option<usize> {
    let (before, trailer) = bytes.split_last_chunk::<TRAILER>()?;
    let distance = trailer[56..].strip_prefix(b"PK\x06\x07")?.get(4..)?.first_chunk()?;
    let start = before.len().checked_sub(usize::try_from(u64::from_le_bytes(*distance)).ok()?)?;
    before[start..].starts_with(b"PK\x03\x04").then_some(start)
}

/// The archives that make up the whole of `bytes`.
fn split(bytes: &[u8]) -> Option<Vec<Range<usize>>> {
    let mut spans = Vec::new();
    let mut end = bytes.len();
    while end > 0 {
        let start = last_start(&bytes[..end])?;
        spans.push(start..end);
        end = start;
    }
    spans.reverse();
    Some(spans)
}

/// What `.metadata` says.
#[derive(Default)]
struct Index {
    /// The names of this shard's items, by where they start.
    names: HashMap<usize, String>,
    other_shards: BTreeSet<String>,
}

impl Index {
    fn read(shard: &Path, limits: &Limits) -> Result<Self> {
        let data = map_file(&shard.with_file_name(METADATA))?;
        let pickle = Pickle::read(&data, limits)?;
        let attribute = |object, name| pickle.field(pickle.state(object)?, name);
        let malformed = || err!(Format, "it does not list a checkpoint's items");
        let mut index = Self::default();
        let mut name_bytes = 0;
        for &[item, place] in pickle.entries(attribute(pickle.root, "storage_data").ok_or_else(malformed)?) {
            let text = |object, name| attribute(object, name).and_then(|id| pickle.str(id)).ok_or_else(malformed);
            let name = text(item, "fqn")?;
            let file = text(place, "relative_path")?;
            name_bytes += (name.len() + file.len()) as u64;
            limits.check_inflated_bytes(name_bytes)?;
            if shard.file_name().is_none_or(|own| own != file) {
                index.other_shards.insert(file.into());
                continue;
            }
            let start = attribute(place, "offset").and_then(|id| usize::try_from(pickle.int(id)?).ok());
            // A piece of a tensor is named with the index of its first element, unless that is the tensor's first.
            let corner = attribute(item, "offset").and_then(|id| dims(&pickle, id, "offset", limits).ok());
            let corner = corner.filter(|corner| corner.iter().any(|&index| index != 0));
            let name = corner.map_or(name.into(), |corner| format!("{name}{corner:?}"));
            index.names.insert(start.ok_or_else(malformed)?, name);
        }
        Ok(index)
    }

    /// The index, if it names exactly these archives.
    fn of(shard: Option<&Path>, spans: &[Range<usize>], limits: &Limits) -> Result<Self> {
        let index = Self::read(shard.ok_or_else(|| err!(Io, "the shard is not a file"))?, limits)?;
        let fits = index.names.len() == spans.len() && spans.iter().all(|span| index.names.contains_key(&span.start));
        ensure!(fits, Format, "it does not describe this shard");
        Ok(index)
    }
}

/// The weights of a shard, or `None` if the file is none. A shard of one item differs from a checkpoint only by its name.
pub(crate) fn read_shard(bytes: &Bytes, path: Option<&Path>, limits: &Limits) -> Result<Option<Loaded>> {
    let is_named = path.and_then(Path::extension).is_some_and(|extension| extension == "distcp");
    let Some(spans) = split(bytes).filter(|spans| spans.len() > 1 || is_named) else { return Ok(None) };
    let mut warnings = Vec::new();
    let index = Index::of(path, &spans, limits).unwrap_or_else(|error| {
        warnings.push(format!("the shard's items are numbered, since {METADATA} does not give their names: {error}"));
        Index::default()
    });
    if !index.other_shards.is_empty() {
        let others = listing(&index.other_shards);
        warnings.push(format!("this is one shard of a checkpoint; other weights, or pieces of these, are in {others}"));
    }
    let mut weights = Vec::new();
    for (position, span) in spans.into_iter().enumerate() {
        let name = index.names.get(&span.start).cloned().unwrap_or_else(|| position.to_string());
        let archive = Archive::open(bytes.slice(span.clone()), None, limits);
        let read = archive.and_then(|archive| read_tensors(&archive.starting_at(span.start as u64), &name, limits));
        let (found, left_out) = read.map_err(|error| error.at(&name))?;
        weights.extend(found.iter().map(|(name, weight)| (name.into(), weight.clone())));
        warnings.extend(left_out);
        limits.check_pickle_size(weights.len())?;
    }
    Ok(Some(Loaded { warnings, ..Loaded::new(Format::Checkpoint, None, weights.into_iter().collect()) }))
}
