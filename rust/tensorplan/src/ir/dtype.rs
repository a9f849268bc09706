//! Element types, under the names that numpy and ml_dtypes give them.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, err, listing};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Bool,
    Signed,
    Unsigned,
    Float,
    Complex,
    Other,
}

macro_rules! dtypes {
    ($($variant:ident $name:literal $bits:literal $family:ident,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl DType {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            const fn row(self) -> (&'static str, u8, Family) {
                match self {
                    $(Self::$variant => ($name, $bits, Family::$family),)*
                }
            }
        }
    };
}

dtypes! {
    Bool "bool" 8 Bool,
    Int2 "int2" 2 Signed,
    Int4 "int4" 4 Signed,
    Int8 "int8" 8 Signed,
    Int16 "int16" 16 Signed,
    Int32 "int32" 32 Signed,
    Int64 "int64" 64 Signed,
    UInt2 "uint2" 2 Unsigned,
    UInt4 "uint4" 4 Unsigned,
    UInt8 "uint8" 8 Unsigned,
    UInt16 "uint16" 16 Unsigned,
    UInt32 "uint32" 32 Unsigned,
    UInt64 "uint64" 64 Unsigned,
    Float4E2M1Fn "float4_e2m1fn" 4 Float,
    Float6E2M3Fn "float6_e2m3fn" 6 Float,
    Float6E3M2Fn "float6_e3m2fn" 6 Float,
    Float8E4M3Fn "float8_e4m3fn" 8 Float,
    Float8E4M3Fnuz "float8_e4m3fnuz" 8 Float,
    Float8E5M2 "float8_e5m2" 8 Float,
    Float8E5M2Fnuz "float8_e5m2fnuz" 8 Float,
    Float8E8M0Fnu "float8_e8m0fnu" 8 Float,
    BFloat16 "bfloat16" 16 Float,
    Float16 "float16" 16 Float,
    Float32 "float32" 32 Float,
    Float64 "float64" 64 Float,
    Complex32 "complex32" 32 Complex,
    Complex64 "complex64" 64 Complex,
    Complex128 "complex128" 128 Complex,
    String "string" 0 Other,
}

impl DType {
    /// numpy's or ml_dtypes' name for it.
    pub const fn name(self) -> &'static str {
        self.row().0
    }

    /// Bits per element; 0 for strings, which have no fixed size.
    pub const fn bits(self) -> u8 {
        self.row().1
    }

    /// Whether it is a real floating-point type.
    pub fn is_float(self) -> bool {
        self.row().2 == Family::Float
    }

    /// Whether it is a signed or unsigned integer.
    pub fn is_integer(self) -> bool {
        matches!(self.row().2, Family::Signed | Family::Unsigned)
    }

    pub(crate) fn is_unsigned(self) -> bool {
        self.row().2 == Family::Unsigned
    }

    pub(crate) fn is_complex(self) -> bool {
        self.row().2 == Family::Complex
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.iter().copied().find(|dtype| dtype.name() == name);
        found.ok_or_else(|| err!(Usage, "{name:?} is not a dtype; the dtypes are {}", listing(Self::ALL)))
    }
}

impl serde::Serialize for DType {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> serde::Deserialize<'de> for DType {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
