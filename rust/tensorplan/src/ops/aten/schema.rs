//! PyTorch's operator schemas, as `scripts/make_aten_table.py` writes them. The text is sorted, so a lookup is a binary
//! search, and only the lines that a model uses are ever parsed.

use crate::ir::{Arg, DType, MemoryFormat};
use crate::ops::{Aliasing, Param};

const TABLE: &str = include_str!("schemas.tsv");

/// What a name without an overload means: the first of these that exists.
const OBVIOUS_OVERLOADS: [&str; 11] =
    ["default", "Tensor", "int", "Scalar", "using_ints", "dtype", "input", "Tensor_Scalar", "self", "dim", "vec"];

#[derive(Clone, Copy)]
pub(super) struct Schema {
    /// `aten.add.Tensor`
    pub full_name: &'static str,
    params: &'static str,
    results: &'static str,
    tags: &'static str,
    /// For an in-place or out= overload, the operator that computes the same from the same arguments.
    pub twin: Option<&'static str>,
}

impl Schema {
    fn parse(line: &'static str) -> Self {
        let mut fields = line.trim_end().split('\t');
        let mut next = || fields.next().unwrap_or_default();
        Self { full_name: next(), params: next(), results: next(), tags: next(), twin: fields.next() }
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        TABLE.lines().map(Self::parse)
    }

    pub(super) fn find(domain: &str, name: &str) -> Option<Self> {
        match name.contains('.') {
            true => Self::search(&[domain, name].join(".")),
            false => OBVIOUS_OVERLOADS.iter().find_map(|overload| Self::search(&[domain, name, overload].join("."))),
        }
    }

    fn search(full_name: &str) -> Option<Self> {
        let mut lines = TABLE;
        while !lines.is_empty() {
            let start = lines.get(..lines.len() / 2)?.rfind('\n').map_or(0, |end| end + 1);
            let (before, rest) = lines.split_at_checked(start)?;
            let (line, after) = rest.split_once('\n')?;
            lines = match full_name.cmp(line.split('\t').next()?.trim_end()) {
                std::cmp::Ordering::Less => before,
                std::cmp::Ordering::Equal => return Some(Self::parse(line)),
                std::cmp::Ordering::Greater => after,
            };
        }
        None
    }

    /// `add_`, without namespace and overload.
    pub(super) fn name(&self) -> &'static str {
        self.full_name.split('.').nth(1).unwrap_or_default()
    }

    pub(super) fn has_tag(&self, tag: &str) -> bool {
        self.tags.split(' ').any(|found| found == tag)
    }

    pub(super) fn params(&self) -> Vec<Param> {
        let param = |text: &str| {
            let (name, default) = text.split_once('=').unwrap_or((text, ""));
            Param { name: name.trim_end_matches('!').into(), default: literal(default) }
        };
        self.params.split_ascii_whitespace().map(param).collect()
    }

    pub(super) fn writes(&self) -> Vec<usize> {
        let params = self.params.split_ascii_whitespace().enumerate();
        params.filter(|(_, text)| text.contains('!')).map(|(position, _)| position).collect()
    }

    pub(super) fn results(&self) -> Vec<Aliasing> {
        self.results.split(' ').map(|text| text.parse().map_or(Aliasing::Fresh, Aliasing::View)).collect()
    }
}

fn literal(text: &str) -> Arg {
    match text {
        "" => Arg::None,
        "true" | "false" => Arg::Bool(text == "true"),
        "int64" => Arg::DType(DType::Int64),
        "contiguous_format" => Arg::MemoryFormat(MemoryFormat::Contiguous),
        _ if text.starts_with('"') => Arg::Str(text.trim_matches('"').into()),
        _ if text.starts_with('[') => {
            Arg::List(text.trim_matches(['[', ']']).split_terminator(',').map(literal).collect())
        }
        _ => text.parse().map(Arg::Int).or_else(|_| text.parse().map(Arg::Float)).unwrap_or_default(),
    }
}

#[test]
fn every_line_is_found_and_every_default_is_read() {
    for schema in Schema::all() {
        assert_eq!(Schema::search(schema.full_name).map(|found| found.params), Some(schema.params));
        let defaults = schema.params().iter().filter(|param| param.default != Arg::None).count();
        assert_eq!(defaults, schema.params.matches('=').count(), "{}", schema.full_name);
    }
    assert!(["", "a", "aten.add", "aten.add.Tensor2", "zzz", "é"].iter().all(|name| Schema::search(name).is_none()));
}
