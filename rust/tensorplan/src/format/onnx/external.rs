//! Tensors whose bytes lie in another file. Such a file is opened when first needed, and only if it is inside the
//! model's folder, or beside the model in Hugging Face's cache.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::proto::{self, text};
use crate::error::{Error, Result, bail, ensure, err};
use crate::ir::Storage;

/// A tensor up to this size is read and not mapped. Shapes depend only on such tensors, so planning needs no address
/// space for a data file.
const MOST_READ: u64 = 1 << 16;

/// Where a tensor says that its bytes are.
pub(super) struct Location {
    /// Relative, and made of plain names alone.
    pub file: PathBuf,
    pub offset: u64,
    pub length: Option<u64>,
}

impl Location {
    pub(super) fn of(tensor: &proto::Tensor) -> Result<Self> {
        let entry = |key: &str| tensor.external_data.iter().rfind(|entry| entry.key == key).map(|e| text(&e.value));
        let number = |key: &str| -> Result<Option<u64>> {
            let Some(value) = entry(key).transpose()? else { return Ok(None) };
            value.parse().map(Some).map_err(|_| err!(Format, "the {key} of its external data is {value:?}"))
        };
        let written = entry("location").transpose()?.unwrap_or("");
        let mut file = PathBuf::new();
        for part in Path::new(written).components() {
            match part {
                Component::Normal(name) => file.push(name),
                Component::CurDir => {}
                _ => bail!(Format, "the external data path {written:?} leaves the model's folder"),
            }
        }
        ensure!(file.file_name().is_some(), Format, "its external data names no file");
        // ONNX Runtime takes a length of 0 for none.
        let length = number("length")?.filter(|&length| length > 0);
        Ok(Self { file, offset: number("offset")?.unwrap_or(0), length })
    }
}

/// The path of a model's data file, with every link followed.
fn resolve(model: &Path, name: &Path) -> Result<PathBuf> {
    let real = |path: &Path| {
        path.canonicalize().map_err(|error| err!(NoData, "the external data file {name:?} cannot be read: {error}"))
    };
    let folder = real(model.parent().unwrap_or(model))?;
    let file = real(&folder.join(name))?;
    let inside = file.starts_with(&folder) || file.parent() == real(model)?.parent() || is_cached_with(model, &file);
    ensure!(inside, Format, "the external data file {name:?} is a link that leaves the model's folder");
    ensure!(file.is_file(), Format, "the external data file {name:?} is not a regular file");
    Ok(file)
}

/// Whether `file`, whose links are followed, is a blob that the model's repository in Hugging Face's cache may use.
///
/// The model is in `CACHE/REPOSITORY/snapshots`, or is a link to there. A blob is in `CACHE/REPOSITORY/blobs`, or in a
/// folder of the store `CACHE/blobs`, which has a marker.
fn is_cached_with(model: &Path, file: &Path) -> bool {
    const MOST_LINKS: usize = 40;
    let holds_file = |repository: &Path| {
        let store = repository.with_file_name("blobs");
        file.parent() == Some(&repository.join("blobs"))
            || file.ancestors().nth(2) == Some(&store) && store.join(".huggingface-shared-blobs").is_file()
    };
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let links = std::iter::successors(Some(model.to_path_buf()), follow).take(MOST_LINKS);
    links.filter_map(|link| link.parent()?.canonicalize().ok()).any(|folder| {
        folder.ancestors().filter(|above| above.ends_with("snapshots")).filter_map(Path::parent).any(holds_file)
    })
}

fn unreadable(name: &Path, error: &io::Error) -> Error {
    err!(Io, "the external data file {name:?} cannot be read: {error}")
}

/// A model's data file, and its size.
pub(super) fn open(model: &Path, name: &Path) -> Result<(File, u64)> {
    let file = File::open(resolve(model, name)?).map_err(|error| unreadable(name, &error))?;
    let size = file.metadata().map_err(|error| unreadable(name, &error))?.len();
    Ok((file, size))
}

/// Where a tensor ends, if that is within a data file of that `size`.
pub(super) fn end_within(name: &Path, size: u64, offset: u64, length: u64) -> Result<u64> {
    offset.checked_add(length).filter(|&end| end <= size).ok_or_else(|| {
        err!(Format, "the external data file {name:?} has {size} bytes, too few for {length} at offset {offset}")
    })
}

struct DataFile {
    model: Arc<Path>,
    name: PathBuf,
    map: OnceLock<Bytes>,
}

impl DataFile {
    fn slice(&self, offset: u64, length: u64) -> Result<Bytes> {
        if length <= MOST_READ {
            return self.read(offset, length);
        }
        let map = match self.map.get() {
            Some(map) => map,
            None => {
                let map = crate::format::map_file(&resolve(&self.model, &self.name)?)?;
                self.map.get_or_init(|| map)
            }
        };
        let end = end_within(&self.name, map.len() as u64, offset, length)?;
        Ok(map.slice(offset as usize..end as usize))
    }

    fn read(&self, offset: u64, length: u64) -> Result<Bytes> {
        let (mut file, size) = open(&self.model, &self.name)?;
        end_within(&self.name, size, offset, length)?;
        let mut bytes = vec![0; length as usize];
        file.seek(SeekFrom::Start(offset))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(|error| unreadable(&self.name, &error))?;
        Ok(bytes.into())
    }
}

/// The data files of one model.
pub(super) struct External {
    model: Option<Arc<Path>>,
    /// Each with its size, until it has had a warning.
    files: FxHashMap<PathBuf, (Arc<DataFile>, Option<u64>)>,
    storages: FxHashMap<(PathBuf, u64, u64), Storage>,
}

impl External {
    pub(super) fn beside(model: Option<&Path>) -> Self {
        // Absolute, since the working directory may change before a weight is read.
        let model = model.map(|path| std::path::absolute(path).unwrap_or_else(|_| path.into()).into());
        Self { model, files: FxHashMap::default(), storages: FxHashMap::default() }
    }

    /// The `length` bytes of a tensor. Tensors that name the same bytes get the same storage.
    pub(super) fn storage(&mut self, at: Location, length: u64, warnings: &mut Vec<String>) -> Result<Storage> {
        let Location { file: name, offset, length: claimed } = at;
        let claimed = claimed.unwrap_or(length);
        ensure!(claimed == length, Format, "its external data has {claimed} bytes, but its shape needs {length}");
        if length == 0 {
            return Ok(Storage::new(Bytes::new(), None));
        }
        let Some(model) = &self.model else {
            return Ok(Storage::absent(format!("its data is in the file {name:?}: open the model by its path")));
        };
        let (file, size) = self.files.entry(name.clone()).or_insert_with(|| {
            let file = DataFile { model: model.clone(), name: name.clone(), map: OnceLock::new() };
            let size = open(model, &name).map(|(_, size)| size).map_err(|error| warnings.push(error.to_string())).ok();
            (Arc::new(file), size)
        });
        // Shape rules take a tensor that cannot be read for an unknown one, so the cause has to be told here.
        if let Some(Err(error)) = size.map(|size| end_within(&name, size, offset, length)) {
            warnings.push(error.to_string());
            *size = None;
        }
        let file = file.clone();
        let new = || Storage::deferred(length, move || file.slice(offset, length));
        Ok(self.storages.entry((name, offset, length)).or_insert_with(new).clone())
    }
}
