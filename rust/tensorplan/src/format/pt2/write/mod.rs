//! Writes a `.pt2` archive in the layout of PyTorch 2.9 and later. It holds one program, called `model` as
//! `torch.export.load` wants it, and every entry of the source that belongs to no other program.

mod graph;
mod json;
mod module;
mod names;
mod program;
mod records;
mod sizes;
mod source;
mod weights;

use std::io::Write;
use std::mem::ManuallyDrop;

use bytes::Bytes;
use indexmap::{IndexMap, IndexSet};
use json::Object;
use program::Writer;
use rustc_hash::FxHashSet;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::entries::{COMPILED, Folder, OLD_GRAPH, graph_entry, programs, samples_entry};
use super::text;
use crate::error::{Result, ensure};
use crate::format::archive::Archive;
use crate::format::output::{Output, write_error};
use crate::format::{Destination, Writing};

const PROGRAM: &str = "model";

/// The entries that PyTorch looks for in every archive.
const MARKERS: [(&str, &str); 4] =
    [("archive_format", "pt2"), ("archive_version", "0"), (".data/version", "6\n"), ("byteorder", "little")];

/// A zip writer that is dropped after an error tries to finish, and prints that it could not. So it is never dropped.
struct Packer<'a>(ManuallyDrop<ZipWriter<&'a mut Output>>);

impl Packer<'_> {
    /// Starts an entry. As PyTorch writes them, each is stored as it is and starts at a multiple of 64.
    fn start(&mut self, name: &str, size: u64) -> Result<&mut impl Write> {
        let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::STORE);
        let options = options.with_alignment(64).large_file(size >= u32::MAX.into());
        self.0.start_file(format!("archive/{name}"), options).map_err(write_error)?;
        Ok(&mut *self.0)
    }

    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.start(name, bytes.len() as u64)?.write_all(bytes).map_err(write_error)
    }

    fn put_json(&mut self, name: &str, json: &Object) -> Result<()> {
        json.write(self.start(name, 0)?).map_err(write_error)
    }

    fn copy(&mut self, archive: &Archive, from: &str, to: &str) -> Result<()> {
        archive.copy_to(from, self.start(to, archive.size(from)?)?).map_err(|error| error.at(from))
    }
}

pub(crate) fn save(model: &Writing, destination: &Destination) -> Result<()> {
    let archive = model.loaded.source.clone().map(|source| Archive::open(source, None, model.limits)).transpose()?;
    let name = model.loaded.program_name.as_deref().unwrap_or(PROGRAM);
    let is_old = |archive: &Archive| {
        archive.contains(OLD_GRAPH) || Folder::BOTH.iter().any(|folder| !archive.contains(&folder.config(name)))
    };
    ensure!(
        !archive.as_ref().is_some_and(is_old),
        Unsupported,
        "the model's archive has the layout of PyTorch 2.8 or earlier, which is read but not written. Export the model \
         again with 2.9 or later, or there convert it with torch.export.save(torch.export.load(old), new)"
    );
    let read = |entry: &str| archive.as_ref().map_or(Ok(Bytes::from_static(b"{}")), |archive| archive.read(entry));
    let json = read(&graph_entry(name))?;
    let program = (!model.is_untouched()).then(|| program::encode(model, text(&json)?)).transpose()?;

    let mut output = destination.create()?;
    let mut packer = Packer(ManuallyDrop::new(ZipWriter::new(&mut output)));
    match program {
        Some(program) => packer.put_json(&graph_entry(PROGRAM), &program)?,
        None => packer.put(&graph_entry(PROGRAM), &json)?,
    }
    let mut kept = FxHashSet::default();
    let mut new = IndexMap::new();
    for folder in Folder::BOTH {
        let config = read(&folder.config(name))?;
        let stored = weights::store(model, folder, Object::parse(text(&config)?)?)?;
        packer.put_json(&folder.config(PROGRAM), &stored.config)?;
        kept.extend(stored.kept);
        new.extend(stored.new);
    }
    // PyTorch checks guards only in a program that has sample inputs, so those of other sizes stay if there are guards.
    let samples_serve = model.changes.as_ref().is_none_or(|changes| changes.same_example || changes.has_guards);
    match archive.as_ref().filter(|archive| samples_serve && archive.contains(&samples_entry(name))) {
        Some(archive) => packer.copy(archive, &samples_entry(name), &samples_entry(PROGRAM))?,
        None => packer.put(&samples_entry(PROGRAM), b"")?,
    }
    MARKERS.iter().try_for_each(|(entry, content)| packer.put(entry, content.as_bytes()))?;
    if let Some(archive) = &archive {
        let owned = owned_by_programs(archive)?;
        let is_stale = |entry: &str| {
            (model.changes.is_some() || name != PROGRAM) && COMPILED.iter().any(|(folder, _)| entry.starts_with(folder))
        };
        let is_replaced = |entry: &str| new.contains_key(entry) || MARKERS.iter().any(|(marker, _)| *marker == entry);
        for entry in archive.names().filter(|entry| !is_replaced(entry) && !is_stale(entry)) {
            if kept.contains(entry) || !owned.contains(entry) {
                packer.copy(archive, entry, entry)?;
            }
        }
    }
    new.iter().try_for_each(|(entry, bytes)| packer.put(entry, bytes))?;
    ManuallyDrop::into_inner(packer.0).finish().map_err(write_error)?;
    output.finish(None)
}

/// The entries that hold a program, its sample inputs or its weights.
fn owned_by_programs(archive: &Archive) -> Result<FxHashSet<String>> {
    let mut entries = FxHashSet::default();
    for program in programs(archive).chain([PROGRAM]).collect::<IndexSet<_>>() {
        entries.extend([graph_entry(program), samples_entry(program)]);
        for folder in Folder::BOTH {
            let config = folder.config(program);
            if archive.contains(&config) {
                entries
                    .extend(weights::blobs(folder, &Object::parse(text(&archive.read(&config)?)?)?.object("config")?)?);
            }
            entries.extend([config, folder.pickle(program)]);
        }
    }
    Ok(entries)
}
