//! Typed 32-bit ids, and the dense table that they index. Each layer declares the kinds of id that it makes.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use crate::error::{Result, err};

pub(crate) trait Id: Copy {
    fn from_raw(raw: u32) -> Self;
    fn raw(self) -> u32;

    /// The first `count` ids.
    fn first(count: usize) -> impl ExactSizeIterator<Item = Self> + DoubleEndedIterator + Clone {
        (0..count as u32).map(Self::from_raw)
    }
}

/// For what is numbered by the caller, and has no kind here.
impl Id for u32 {
    fn from_raw(raw: u32) -> Self {
        raw
    }

    fn raw(self) -> u32 {
        self
    }
}

macro_rules! ids {
    ($($(#[$doc:meta])* $visibility:vis $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(pub(crate) u32);

        impl $name {
            /// Its place among all of its kind, from 0.
            $visibility fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl $crate::table::Id for $name {
            fn from_raw(raw: u32) -> Self {
                Self(raw)
            }

            fn raw(self) -> u32 {
                self.0
            }
        }
    )*};
}

/// Lets an owner of tables be indexed by their ids. With `mut`, it can be changed that way too.
macro_rules! index {
    ($owner:ident { $($id:ty => $table:ident: $item:ty),* }) => {$(
        impl std::ops::Index<$id> for $owner {
            type Output = $item;
            fn index(&self, id: $id) -> &$item {
                &self.$table[id]
            }
        }
    )*};
    (mut $owner:ident { $($id:ty => $table:ident: $item:ty),* }) => {
        $crate::table::index!($owner { $($id => $table: $item),* });
        $(impl std::ops::IndexMut<$id> for $owner {
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$table[id]
            }
        })*
    };
}

pub(crate) use {ids, index};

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

    pub(crate) fn keys(&self) -> impl ExactSizeIterator<Item = K> + DoubleEndedIterator + Clone + use<K, V> {
        K::first(self.len())
    }

    pub(crate) fn values(&self) -> &[V] {
        &self.0
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (K, &V)> + DoubleEndedIterator + Clone {
        self.keys().zip(&self.0)
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (K, &mut V)> {
        self.keys().zip(&mut self.0)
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
