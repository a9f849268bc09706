//! What a loader needs of weights beyond their bytes: elements that a file packs or encodes, and the ties.

use indexmap::IndexMap;

use crate::error::{Result, ensure, err};
use crate::ir::{DType, Tensor, Weights};

impl Tensor {
    /// The elements of a dtype narrower than a byte, from the tensor's first to the end of its storage, each in the
    /// low bits of a byte of its own.
    ///
    /// # Errors
    /// If the dtype is wider, or as [`Self::data`].
    pub fn unpacked(&self) -> Result<Vec<u8>> {
        let bits = usize::from(self.dtype().bits());
        ensure!((1..8).contains(&bits), Usage, "elements of {} are not packed", self.dtype());
        let packed = self.storage().bytes()?;
        let byte = |at: usize| packed.get(at).copied().unwrap_or(0);
        let element = |bit: usize| u16::from_le_bytes([byte(bit / 8), byte(bit / 8 + 1)]) >> (bit % 8);
        let places = usize::try_from(self.offset()).unwrap_or(usize::MAX)..packed.len().saturating_mul(8) / bits;
        Ok(places.map(|place| element(place * bits) as u8 & ((1 << bits) - 1)).collect())
    }

    /// The elements of a string tensor in row-major order. ONNX does not promise that they are UTF-8.
    ///
    /// # Errors
    /// If it is of another dtype, has not as many strings as its shape says, or as [`Self::data`].
    pub fn strings(&self) -> Result<Vec<Vec<u8>>> {
        ensure!(self.dtype() == DType::String, Usage, "elements of {} are not strings", self.dtype());
        let stored = self.storage().bytes()?;
        let mut rest = &stored[..];
        let mut strings = Vec::new();
        while let Some((length, after)) = rest.split_first_chunk() {
            let parts = usize::try_from(u64::from_le_bytes(*length)).ok().and_then(|at| after.split_at_checked(at));
            let (string, after) = parts.ok_or_else(|| err!(Format, "a string runs past the end of its tensor"))?;
            strings.push(string.to_vec());
            rest = after;
        }
        ensure!(strings.len() as u64 == self.numel(), Format, "it has {} strings, not {}", strings.len(), self.numel());
        Ok(strings)
    }
}

impl Weights {
    /// Each set of two or more weights that are views of one storage, by their places in the order.
    pub fn ties(&self) -> Vec<Vec<usize>> {
        let mut sets = IndexMap::<usize, Vec<usize>>::new();
        for (place, (_, weight)) in self.iter().enumerate() {
            if let Some(storage) = weight.tensor.storage_key() {
                sets.entry(storage).or_default().push(place);
            }
        }
        sets.into_values().filter(|set| set.len() > 1).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Storage;

    fn tensor(dtype: DType, count: i64, bytes: &'static [u8]) -> Tensor {
        Tensor::dense(dtype, &[count], Storage::new(bytes.into(), None)).unwrap()
    }

    #[test]
    fn narrow_elements_are_one_stream_of_bits_with_the_low_ones_first() {
        assert_eq!(tensor(DType::UInt4, 4, &[0x21, 0xf3]).unpacked().unwrap(), [1, 2, 3, 15]);
        assert_eq!(tensor(DType::UInt2, 4, &[0b1110_0100]).unpacked().unwrap(), [0, 1, 2, 3]);
        assert_eq!(tensor(DType::Float6E2M3Fn, 4, &[0x81, 0x30, 0xfc]).unpacked().unwrap(), [1, 2, 3, 63]);
    }

    #[test]
    fn strings_must_be_as_many_as_the_shape_says() {
        let stored = b"\x02\0\0\0\0\0\0\0ab\0\0\0\0\0\0\0\0";
        assert_eq!(tensor(DType::String, 2, stored).strings().unwrap(), [&b"ab"[..], b""]);
        assert!(tensor(DType::String, 3, stored).strings().is_err());
    }
}
