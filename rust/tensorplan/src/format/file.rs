//! A model's file as a read-only memory map.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::Mmap;

use crate::error::{Error, Result, ensure, err};

#[derive(Clone, Debug)]
pub(crate) struct Mapped {
    /// Absolute, since the working directory may change while the model is open.
    pub path: Arc<Path>,
    map: Arc<Mmap>,
}

fn io_error(error: std::io::Error) -> Error {
    match error.kind() {
        std::io::ErrorKind::NotFound => err!(Io, "there is no such file"),
        _ => err!(Io, "the file cannot be read: {error}"),
    }
}

impl Mapped {
    pub(super) fn open(path: &Path) -> Result<(Self, File)> {
        // Asked before opening, which would wait for ever on a pipe that has no writer.
        let metadata = path.metadata().map_err(io_error)?;
        ensure!(!metadata.is_dir(), Io, "this is a folder; give the model's file");
        ensure!(metadata.is_file(), Io, "this is a pipe or a device, which cannot be mapped; save the model to a file");
        let file = File::open(path).map_err(io_error)?;
        // SAFETY: the map is read-only, and lives as long as any slice of it. No program can keep others from changing
        // a file that it maps; the documentation of loading says that the file must be left alone.
        let map = unsafe { Mmap::map(&file) }.map_err(io_error)?;
        let path = std::path::absolute(path).map_err(io_error)?;
        Ok((Self { path: path.into(), map: Arc::new(map) }, file))
    }

    pub(super) fn bytes(&self) -> Bytes {
        Bytes::from_owner(self.clone())
    }

    /// Where `part` lies in the file, if it is a part of the map.
    pub(super) fn range_of(&self, part: &[u8]) -> Option<Range<usize>> {
        let start = part.as_ptr().addr().checked_sub(self.map.as_ptr().addr())?;
        (start < self.map.len()).then(|| start..start + part.len())
    }

    /// Takes these pages out of the process's resident memory. They come back when they are next read.
    #[cfg_attr(not(unix), allow(unused_variables, reason = "other systems trim a map by themselves"))]
    pub(super) fn release(&self, range: Range<usize>) {
        let end = range.end.min(self.map.len());
        let start = range.start.min(end);
        #[cfg(unix)]
        // SAFETY: the range is inside a shared, read-only map of a file, so a dropped page is read again as it was.
        // If the system refuses, the pages just stay.
        let _ = unsafe { self.map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, start, end - start) };
    }
}

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.map
    }
}

/// A whole file, as a read-only memory map.
pub(crate) fn map_file(path: &Path) -> Result<Bytes> {
    Mapped::open(path).map(|(mapped, _)| mapped.bytes()).map_err(|error| error.in_file(path))
}
