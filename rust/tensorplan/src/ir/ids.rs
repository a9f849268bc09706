//! Typed 32-bit ids, and the dense table that they index. Only a graph's builder makes ids, so each is in range for
//! the tables of its own graph.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use crate::error::{Result, err};

pub(crate) trait Id: Copy {
    fn from_raw(raw: u32) -> Self;
    fn raw(self) -> u32;
}

macro_rules! ids {
    ($($(#[$doc:meta])* $visibility:vis $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(pub(crate) u32);

        impl $name {
            /// Its place among all of its kind in the model, from 0.
            $visibility fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Id for $name {
            fn from_raw(raw: u32) -> Self {
                Self(raw)
            }

            fn raw(self) -> u32 {
                self.0
            }
        }
    )*};
}

ids! {
    /// A value of a graph or of one of its subgraphs.
    pub ValueId;
    /// A node of a graph or of one of its subgraphs.
    pub NodeId;
    /// The top level of a graph, or a subgraph.
    pub BlockId;
    /// One of the distinct operators that a graph uses.
    pub(crate) OpId;
}

impl BlockId {
    /// The top level.
    pub const ROOT: Self = Self(0);
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Table<K, V>(Vec<V>, PhantomData<K>);

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<K: Id, V> Table<K, V> {
    pub(crate) fn filled(value: V, count: usize) -> Self
    where
        V: Clone,
    {
        Self(vec![value; count], PhantomData)
    }

    pub(crate) fn push(&mut self, value: V) -> Result<K> {
        let raw = u32::try_from(self.0.len()).map_err(|_| err!(Limit, "a graph cannot have over 2^32 parts"))?;
        self.0.push(value);
        Ok(K::from_raw(raw))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn get(&self, id: K) -> Option<&V> {
        self.0.get(id.raw() as usize)
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (K, &V)> + DoubleEndedIterator {
        self.0.iter().enumerate().map(|(index, value)| (K::from_raw(index as u32), value))
    }
}

impl<K, V> FromIterator<V> for Table<K, V> {
    fn from_iter<I: IntoIterator<Item = V>>(values: I) -> Self {
        Self(values.into_iter().collect(), PhantomData)
    }
}

impl<K: Id, V> Index<K> for Table<K, V> {
    type Output = V;
    fn index(&self, id: K) -> &V {
        &self.0[id.raw() as usize]
    }
}

impl<K: Id, V> IndexMut<K> for Table<K, V> {
    fn index_mut(&mut self, id: K) -> &mut V {
        &mut self.0[id.raw() as usize]
    }
}
