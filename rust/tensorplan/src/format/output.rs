//! Files that appear whole or not at all, and never in the place of an input. Each is written under a temporary name in
//! its folder, and renamed when all of them are complete.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::file::Mapped;
use crate::error::{Error, Result, ensure, err};

/// How much of a model's map is written before its pages are released.
const WINDOW: usize = 8 << 20;
/// The most of one write. A checksum that follows it then finds the bytes in the cache.
const CHUNK: usize = 512 << 10;
/// A read makes the pages around it resident too, as far as one huge page.
const MARGIN: usize = 2 << 20;

pub(super) fn write_error(error: impl std::fmt::Display) -> Error {
    err!(Io, "the file cannot be written: {error}")
}

/// Where a model is saved.
pub(crate) struct Destination<'a> {
    pub path: &'a Path,
    /// The files that the model reads.
    pub inputs: Vec<PathBuf>,
    /// The model's own file, whose pages are released once they have been written.
    pub source: Option<&'a Mapped>,
}

impl Destination<'_> {
    /// Starts the model's file. If the path is a link, the file that it names is replaced.
    pub(crate) fn create(&self) -> Result<Output> {
        self.start(self.path.canonicalize().unwrap_or_else(|_| self.path.into()))
    }

    /// Starts a file of that name in the model's folder.
    pub(crate) fn create_beside(&self, name: &str) -> Result<Output> {
        self.start(self.path.with_file_name(name)).map_err(|error| error.at(name))
    }

    fn start(&self, target: PathBuf) -> Result<Output> {
        let existing = target.metadata().ok();
        let is_input = self.inputs.iter().any(|input| is_same_file(input, &target));
        ensure!(!is_input, Usage, "this is an input: choose another name for the output");
        let is_file = target.file_name().is_some() && existing.as_ref().is_none_or(fs::Metadata::is_file);
        ensure!(is_file, Usage, "this is not a regular file: choose another name for the output");
        let folder = target.parent().unwrap_or(&target);
        let temporary = tempfile::Builder::new().suffix(".part").make_in(folder, |path| File::create_new(path));
        let (file, temporary) = temporary.map_err(|error| write_error(error.kind()))?.into_parts();
        existing.map(|old| file.set_permissions(old.permissions())).transpose().map_err(write_error)?;
        let file = BufWriter::with_capacity(1 << 16, file);
        Ok(Output { file, temporary, target, source: self.source.cloned(), touched: None, unreleased: 0 })
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    #[cfg(unix)]
    let identity = |path: &Path| {
        use std::os::unix::fs::MetadataExt;
        path.metadata().ok().map(|file| (file.dev(), file.ino()))
    };
    #[cfg(not(unix))]
    let identity = |path: &Path| path.canonicalize().ok();
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

/// A file that is being written. Dropping it before [`Self::finish`] leaves nothing behind.
pub(crate) struct Output {
    file: BufWriter<File>,
    temporary: TempPath,
    target: PathBuf,
    source: Option<Mapped>,
    /// The part of the source that has been written since the last release, and how many of its bytes.
    touched: Option<Range<usize>>,
    unreleased: usize,
}

impl Output {
    pub(crate) fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).map_err(write_error)
    }

    /// Appends a part of another file, without bringing it into memory.
    pub(crate) fn copy(&mut self, mut from: &File, range: Range<u64>) -> Result<()> {
        let length = range.end - range.start;
        from.seek(SeekFrom::Start(range.start)).map_err(write_error)?;
        let copied = io::copy(&mut io::Read::take(from, length), &mut self.file).map_err(write_error)?;
        ensure!(copied == length, Io, "a file was cut short while it was copied");
        Ok(())
    }

    /// Gives the file its name, after the file with its `data`.
    pub(crate) fn finish(mut self, data: Option<Self>) -> Result<()> {
        self.flush().map_err(write_error)?;
        if let Some(mut data) = data {
            data.flush().map_err(write_error)?;
            // An earlier model of this name must never be seen beside the new data.
            if self.target.exists() && data.target.exists() {
                fs::remove_file(&self.target).map_err(write_error)?;
            }
            data.finish(None)?;
        }
        self.release();
        drop(self.file);
        self.temporary.persist(&self.target).map_err(|failure| write_error(failure.error))
    }

    fn release(&mut self) {
        if let Some((source, touched)) = self.source.as_ref().zip(self.touched.take()) {
            source.release(touched.start.saturating_sub(MARGIN)..touched.end.saturating_add(MARGIN));
        }
        self.unreleased = 0;
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Not right after writing: the caller may yet read those bytes for a checksum.
        if self.unreleased >= WINDOW {
            self.release();
        }
        let part = &bytes[..bytes.len().min(CHUNK)];
        if let Some(range) = self.source.as_ref().and_then(|source| source.range_of(part)) {
            let before = self.touched.take().unwrap_or(range.clone());
            self.touched = Some(before.start.min(range.start)..before.end.max(range.end));
            self.unreleased += part.len();
        }
        self.file.write(part)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for Output {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}
