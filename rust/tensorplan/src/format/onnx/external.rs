//! Tensors whose bytes lie in another file. Such a file is mapped when first needed, and only if it is inside the
//! model's folder.

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::proto::{self, text};
use crate::error::{Result, bail, ensure, err};
use crate::ir::Storage;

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
        Ok(Self { file, offset: number("offset")?.unwrap_or(0), length: number("length")? })
    }
}

/// The path of a model's data file, with every link followed.
pub(super) fn resolve(model: &Path, name: &Path) -> Result<PathBuf> {
    let real = |path: &Path| {
        path.canonicalize().map_err(|error| err!(NoData, "the external data file {name:?} cannot be read: {error}"))
    };
    let folder = real(model.parent().unwrap_or(model))?;
    let file = real(&folder.join(name))?;
    // In Hugging Face's cache, a model and its data are both links into one folder of blobs.
    let inside = file.starts_with(&folder) || file.parent() == real(model)?.parent();
    ensure!(inside, Format, "the external data file {name:?} is a link that leaves the model's folder");
    ensure!(file.is_file(), Format, "the external data file {name:?} is not a regular file");
    Ok(file)
}

struct DataFile {
    model: Arc<Path>,
    name: PathBuf,
    map: OnceLock<Bytes>,
}

impl DataFile {
    fn slice(&self, offset: u64, length: u64) -> Result<Bytes> {
        let map = match self.map.get() {
            Some(map) => map,
            None => {
                let map = crate::format::map_file(&resolve(&self.model, &self.name)?)?;
                self.map.get_or_init(|| map)
            }
        };
        let (name, size) = (&self.name, map.len() as u64);
        let Some(end) = offset.checked_add(length).filter(|&end| end <= size) else {
            bail!(Format, "the external data file {name:?} has {size} bytes, too few for {length} at offset {offset}");
        };
        Ok(map.slice(offset as usize..end as usize))
    }
}

/// The data files of one model.
pub(super) struct External {
    model: Option<Arc<Path>>,
    files: FxHashMap<PathBuf, Arc<DataFile>>,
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
        let file = self.files.entry(name.clone()).or_insert_with(|| {
            let file = DataFile { model: model.clone(), name: name.clone(), map: OnceLock::new() };
            warnings.extend(resolve(model, &name).err().map(|error| error.to_string()));
            Arc::new(file)
        });
        let file = file.clone();
        let new = || Storage::deferred(length, move || file.slice(offset, length));
        Ok(self.storages.entry((name, offset, length)).or_insert_with(new).clone())
    }
}
