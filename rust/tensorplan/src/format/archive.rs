//! A zip file as PyTorch writes it, or as someone packed it again. Opening one reads its directory alone. A stored
//! entry is a slice of the file, and a compressed one expands only within the limits.

use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::rc::Rc;

use bytes::Bytes;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use zip::read::{ArchiveOffset, Config};
use zip::{CompressionMethod, ZipArchive, ZipReadOptions};

use crate::error::{Error, Result, ensure, err};
use crate::ir::Storage;
use crate::limits::Limits;

type Zip = ZipArchive<Cursor<Bytes>>;

struct Entry {
    index: usize,
    size: u64,
    crc: u32,
    stored: bool,
    storage: OnceCell<Storage>,
}

/// Entries go by their names below the root folder, if there is one.
pub(crate) struct Archive {
    zip: Zip,
    bytes: Bytes,
    /// The model's file, if `bytes` are a part of its map.
    file: Option<Rc<File>>,
    /// Where `bytes` start in the model's file, if they lie there as they are.
    base: Option<u64>,
    entries: IndexMap<Box<str>, Entry, FxBuildHasher>,
    limits: Limits,
    /// The bytes expanded so far, by this archive and those in it.
    inflated: Rc<Cell<u64>>,
}

/// A file as seen from an offset on.
struct Shifted<'a>(&'a File, u64);

impl Read for Shifted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Seek for Shifted<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let to = if let SeekFrom::Start(offset) = to { SeekFrom::Start(offset.saturating_add(self.1)) } else { to };
        self.0.seek(to).map(|reached| reached.saturating_sub(self.1))
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    err!(Format, "the archive is damaged or cut short ({cause})")
}

/// Folders, and what desktops add when they pack one.
fn is_litter(name: &str) -> bool {
    let file = name.rsplit('/').next().unwrap_or(name);
    matches!(file, "" | ".DS_Store" | "Thumbs.db") || file.starts_with("._") || name.starts_with("__MACOSX/")
}

/// The length of the folders that all names begin with.
fn common_root<'a>(mut names: impl Iterator<Item = &'a str>) -> usize {
    let folder = |name: &'a str| name.rfind('/').map_or("", |slash| &name[..=slash]);
    let mut root = folder(names.next().unwrap_or(""));
    for name in names {
        while !name.starts_with(root) {
            root = folder(&root[..root.len() - 1]);
        }
    }
    root.len()
}

fn inflate(mut zip: Zip, index: usize, size: u64) -> Result<Bytes> {
    let mut data = Vec::new();
    zip.by_index(index).map_err(damaged)?.take(size.saturating_add(1)).read_to_end(&mut data).map_err(damaged)?;
    ensure!(data.len() as u64 == size, Format, "the entry does not expand to the {size} bytes that it claims");
    Ok(data.into())
}

impl Archive {
    /// `file`, if given, is the one that `bytes` maps.
    pub(crate) fn open(bytes: Bytes, file: Option<File>, limits: &Limits) -> Result<Self> {
        // Left to search for the start, the library would take an archive nested in a cut file for the file itself.
        let config = Config { archive_offset: ArchiveOffset::Known(0) };
        let zip = Zip::with_config(config, Cursor::new(bytes.clone())).map_err(damaged)?;
        ensure!(!zip.has_duplicate_names(), Format, "the archive has two entries of one name");
        let mut found = Vec::with_capacity(zip.len());
        for index in 0..zip.len() {
            let entry = zip.by_index_data(index).map_err(damaged)?;
            let name = entry.name().map_err(damaged)?.replace('\\', "/");
            if is_litter(&name) {
                continue;
            }
            ensure!(!entry.encrypted(), Unsupported, "{name} is encrypted");
            let stored = entry.compression() == CompressionMethod::STORE;
            let readable = stored || entry.compression() == CompressionMethod::DEFLATE;
            ensure!(readable, Unsupported, "{name} is compressed by a method other than deflate");
            ensure!(!stored || entry.size() == entry.compressed_size(), Format, "{name} has two different sizes");
            found.push((
                name,
                Entry { index, size: entry.size(), crc: entry.crc32(), stored, storage: OnceCell::new() },
            ));
        }
        let root = common_root(found.iter().map(|entry| &*entry.0));
        let entries = found.into_iter().map(|(name, entry)| (name[root..].into(), entry)).collect();
        let file = file.map(Rc::new);
        let archive = Self { zip, bytes, file, base: Some(0), entries, limits: *limits, inflated: Rc::default() };
        // Archives from before this entry was added are little-endian.
        let is_little = !archive.contains("byteorder") || archive.read("byteorder")?.trim_ascii() == b"little";
        ensure!(
            is_little,
            Unsupported,
            "the archive is big-endian or of an unknown byte order; only little-endian is read"
        );
        Ok(archive)
    }

    /// The same archive, where its bytes start that far into the model's file.
    pub(crate) fn starting_at(self, base: u64) -> Self {
        Self { base: Some(base), ..self }
    }

    /// The names of all entries, in the file's order.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(|name| &**name)
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    fn entry(&self, name: &str) -> Result<&Entry> {
        self.entries.get(name).ok_or_else(|| err!(Format, "the archive has no entry {name}"))
    }

    pub(crate) fn size(&self, name: &str) -> Result<u64> {
        self.entry(name).map(|entry| entry.size)
    }

    /// A stored entry's bytes, and where they start in the model's file.
    fn locate(&self, entry: &Entry) -> Result<(Bytes, Option<u64>)> {
        // The start is in a header just before the data. Reading that through the map would make the pages
        // around every weight resident.
        let header = self.zip.by_index_data(entry.index).map_err(damaged)?;
        let options = ZipReadOptions::new();
        let start = match self.file.as_deref().zip(self.base) {
            Some((file, base)) => header.with_reader(&mut Shifted(file, base), options).map_err(damaged)?.data_start(),
            None => header.with_reader(&mut Cursor::new(&self.bytes[..]), options).map_err(damaged)?.data_start(),
        };
        let span = start.and_then(|start| Some(start..start.checked_add(entry.size)?));
        let span = span.filter(|span| span.end <= self.bytes.len() as u64);
        let span = span.ok_or_else(|| damaged("an entry runs past the end of the file"))?;
        Ok((self.bytes.slice(span.start as usize..span.end as usize), self.base.map(|base| base + span.start)))
    }

    fn expand(&self, entry: &Entry) -> Result<Bytes> {
        self.inflated.set(self.inflated.get().saturating_add(entry.size));
        self.limits.check_inflated_bytes(self.inflated.get())?;
        inflate(self.zip.clone(), entry.index, entry.size)
    }

    /// The whole of an entry that will be parsed, checked against its checksum.
    pub(crate) fn read(&self, name: &str) -> Result<Bytes> {
        let entry = self.entry(name)?;
        if !entry.stored {
            return self.expand(entry).map_err(|error| error.at(name));
        }
        let (bytes, _) = self.locate(entry).map_err(|error| error.at(name))?;
        // `torch.serialization.set_crc32_options(False)` leaves every checksum 0.
        let intact = entry.crc == 0 || entry.crc == crc32fast::hash(&bytes);
        ensure!(intact, Format, "{name}: the entry is damaged: its checksum does not match");
        Ok(bytes)
    }

    /// Writes an entry out piece by piece. A compressed one is never whole in memory.
    pub(crate) fn copy_to(&self, name: &str, to: &mut impl io::Write) -> Result<()> {
        let entry = self.entry(name)?;
        if entry.stored {
            return to.write_all(&self.locate(entry)?.0).map_err(super::output::write_error);
        }
        self.limits.check_inflated_bytes(entry.size)?;
        let mut zip = self.zip.clone();
        let mut from = zip.by_index(entry.index).map_err(damaged)?.take(entry.size.saturating_add(1));
        let copied = io::copy(&mut from, to).map_err(|error| err!(Io, "the entry cannot be copied: {error}"))?;
        ensure!(copied == entry.size, Format, "the entry does not expand to the {} bytes that it claims", entry.size);
        Ok(())
    }

    /// An entry as the storage of tensors, none of it read. One entry always gives the same storage.
    pub(crate) fn storage(&self, name: &str) -> Result<Storage> {
        let entry = self.entry(name)?;
        if let Some(storage) = entry.storage.get() {
            return Ok(storage.clone());
        }
        let storage = if entry.size == 0 {
            Storage::new(Bytes::new(), None)
        } else if entry.stored {
            let (bytes, offset) = self.locate(entry).map_err(|error| error.at(name))?;
            Storage::new(bytes, offset)
        } else {
            let zip = self.zip.clone();
            let limits = self.limits;
            let index = entry.index;
            let size = entry.size;
            Storage::deferred(size, move || {
                limits.check_inflated_bytes(size)?;
                inflate(zip.clone(), index, size)
            })
        };
        Ok(entry.storage.get_or_init(|| storage).clone())
    }

    /// An entry that is an archive itself, as `torch.save` writes one.
    pub(crate) fn nested(&self, name: &str) -> Result<Self> {
        let entry = self.entry(name)?;
        let open = || {
            let (bytes, base) = if entry.stored { self.locate(entry)? } else { (self.expand(entry)?, None) };
            let file = self.file.clone();
            let inflated = self.inflated.clone();
            Ok(Self { file, base, inflated, ..Self::open(bytes, None, &self.limits)? })
        };
        open().map_err(|error: Error| error.at(name))
    }
}
