//! Feeds the pickle reader bytes as they come, and bytes spliced into valid pickles. Whatever it accepts has tensors that
//! lie within their storages.

use bytes::Bytes;

use super::{Entries, read_tensors};
use crate::Limits;
use crate::error::{Result, err};
use crate::ir::Storage;

/// An archive in memory.
pub(crate) struct Files<'a>(pub &'a [(&'a str, &'a [u8])]);

impl Entries for Files<'_> {
    fn names(&self) -> Vec<&str> {
        self.0.iter().map(|file| file.0).collect()
    }

    fn read(&self, name: &str) -> Result<Bytes> {
        let found = self.0.iter().find(|file| file.0 == name).ok_or_else(|| err!(Format, "there is no {name}"))?;
        Ok(Bytes::copy_from_slice(found.1))
    }

    fn storage(&self, name: &str) -> Result<Storage> {
        Ok(Storage::new(self.read(name)?, None))
    }
}

/// A float32 tensor of shape (2,) at offset 1 of the storage `0`, which has 4 elements.
pub(crate) const TENSOR: &[u8] =
    b"ctorch._utils\n_rebuild_tensor_v2\n((U\x07storagectorch\nFloatStorage\nU\x010U\x03cpuK\x04tQK\x01K\x02\x85K\x01\x85\x89}tR";

/// Pieces of pickles, each of which is likelier to get somewhere than random bytes are.
const PIECES: [&[u8]; 24] = [
    TENSOR,
    TENSOR,
    b"(",
    b"]",
    b"}",
    b"t",
    b"e",
    b"u",
    b"a",
    b"s",
    b"2",
    b"q\x00",
    b"h\x00",
    b"\x85",
    b"\x86",
    b"R",
    b"b",
    b"K\x01",
    b"U\x01w",
    b"cos\nsystem\n)R",
    b"ctorch._utils\n_rebuild_parameter\n",
    b"ctorch._utils\n_rebuild_sparse_tensor\n",
    b"ctorch._tensor\n_rebuild_from_type_v2\n",
    b"ctorch.jit._pickle\nrestore_type_tag\n",
];

/// `seed` after the edits that `data` spells: each sets, drops or inserts a byte, or inserts one of `pieces`.
pub(crate) fn mutated(seed: &[u8], pieces: &[&[u8]], data: &[u8]) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for &[high, low, action, byte] in data.as_chunks().0 {
        let at = usize::from(u16::from_be_bytes([high, low])) % (bytes.len() + 1);
        let (byte, piece) = ([byte], pieces[usize::from(byte) % pieces.len()]);
        let (dropped, new) = [(1, &byte[..]), (1, &[][..]), (0, &byte[..]), (0, piece)][usize::from(action % 4)];
        bytes.splice(at..bytes.len().min(at + dropped), new.iter().copied());
    }
    bytes
}

pub(crate) fn small_limits() -> Limits {
    Limits { pickle_size: 20_000, inflated_bytes: 1 << 20, ..Limits::default() }
}

pub(crate) fn pickle(data: &[u8]) {
    let pieced = data.iter().flat_map(|&byte| PIECES[usize::from(byte) % PIECES.len()]).chain(b".").copied().collect();
    let seed = [b"\x80\x02}(U\x01w", TENSOR, b"q\x00U\x01v]h\x00au."].concat();
    for text in [data.to_vec(), pieced, mutated(&seed, &PIECES, data)] {
        let files = [("data.pkl", &text[..]), ("data/0", &[0; 16])];
        let Ok((weights, _)) = read_tensors(&Files(&files), "", &small_limits()) else { continue };
        for (name, weight) in weights.iter().filter(|(_, weight)| weight.tensor.has_data()) {
            assert!(weight.tensor.data().is_ok_and(|data| data.len() <= 16), "{name}");
        }
    }
}

#[test]
fn no_pickle_panics_or_gives_a_tensor_outside_its_storage() {
    for length in [4, 8, 40] {
        crate::seeded::run(2000, length, pickle);
    }
}
