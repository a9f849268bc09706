//! Four fifths of a graph's JSON are nodes' metadata, which is seldom wanted, and descriptions of tensors, which repeat.
//! Even skipping them takes the parser most of its time, so they are cut out first and a number is left for each.
//! Only text that is spaced as PyTorch spaces it is cut: any other reaches the parser whole, and means the same.

use bytes::Bytes;
use memchr::memmem::Finder;
use rustc_hash::FxHashMap;
use serde_json::value::RawValue;

// Neither can lie within a string, where quotes are escaped. Only a node and the module have metadata after a list.
const METADATA: &str = r#"], "metadata": {""#;
const TENSOR: &str = r#"{"dtype": "#;
const LAST_TENSOR_FIELD: &str = r#""layout": "#;

pub(super) struct Abridged<'a> {
    file: &'a Bytes,
    pub text: String,
    cuts: Vec<&'a str>,
    /// The number of the first cut. It is large, so that a stray small number in a file is not taken for one.
    first: usize,
}

/// The length of the object that `text` begins with.
fn object_length(text: &[u8]) -> Option<usize> {
    // Most have no brace but their last, after a string. A quote that follows a letter, digit or bracket closes one.
    let brace = 1 + memchr::memchr2(b'{', b'}', text.get(1..)?)?;
    if let [.., last, b'"', b'}'] = text.get(..=brace)?
        && (last.is_ascii_alphanumeric() || b"_)]".contains(last))
    {
        return Some(brace + 1);
    }
    let mut at = 0;
    let mut depth = 0usize;
    loop {
        match text.get(at)? {
            b'{' => depth += 1,
            b'}' if depth <= 1 => return Some(at + 1),
            b'}' => depth -= 1,
            b'"' => loop {
                at += 1 + memchr::memchr(b'"', text.get(at + 1..)?)?;
                if text.get(..at)?.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0 {
                    break;
                }
            },
            _ => {}
        }
        at += 1;
    }
}

struct Cutter<'a> {
    out: Abridged<'a>,
    starts: Finder<'static>,
    ends: Finder<'static>,
    tensors: FxHashMap<&'a str, usize>,
}

impl<'a> Cutter<'a> {
    fn leave(&mut self, before: &str, cut: usize) {
        self.out.text.push_str(before);
        self.out.text.push_str(itoa::Buffer::new().format(self.out.first + cut));
    }

    fn cut(&mut self, part: &'a str) -> usize {
        self.out.cuts.push(part);
        self.out.cuts.len() - 1
    }

    /// Cuts the next tensor in `text`, and gives what follows it.
    fn next_tensor(&mut self, text: &'a str) -> Option<&'a str> {
        // A table whose first value is called `dtype` begins the same, but with no number.
        let has_number = |start: &usize| text.as_bytes().get(start + TENSOR.len()).is_some_and(u8::is_ascii_digit);
        let (before, rest) = text.split_at_checked(self.starts.find_iter(text.as_bytes()).find(has_number)?)?;
        let (part, after) = rest.split_at_checked(self.ends.find(rest.as_bytes())? + LAST_TENSOR_FIELD.len() + 2)?;
        // Where it ends is a guess, which is checked once for each distinct text.
        let cut = match self.tensors.get(part) {
            Some(&known) => known,
            None if object_length(part.as_bytes())? == part.len() => {
                self.tensors.insert(part, self.out.cuts.len());
                self.cut(part)
            }
            None => return None,
        };
        self.leave(before, cut);
        Some(after)
    }

    fn copy_without_tensors(&mut self, mut text: &'a str) {
        while let Some(after) = self.next_tensor(text) {
            text = after;
        }
        self.out.text.push_str(text);
    }
}

impl<'a> Abridged<'a> {
    /// `whole` is a part of `file`.
    pub(super) fn new(file: &'a Bytes, whole: &'a str) -> Self {
        let out = Self { file, text: String::with_capacity(whole.len() / 4), cuts: Vec::new(), first: whole.len() };
        let starts = Finder::new(TENSOR);
        let ends = Finder::new(LAST_TENSOR_FIELD);
        let mut cutter = Cutter { out, starts, ends, tensors: FxHashMap::default() };
        let mut rest = whole;
        let metadata = Finder::new(METADATA);
        let next = |text: &'a str| {
            let (before, rest) = text.split_at_checked(metadata.find(text.as_bytes())? + METADATA.len() - 2)?;
            Some((before, rest.split_at_checked(object_length(rest.as_bytes())?)?))
        };
        while let Some((before, (part, after))) = next(rest) {
            cutter.copy_without_tensors(before);
            let cut = cutter.cut(part);
            cutter.leave("", cut);
            rest = after;
        }
        cutter.copy_without_tensors(rest);
        cutter.out
    }

    fn cut_for(&self, raw: &RawValue) -> Option<&'a str> {
        self.cuts.get(raw.get().parse::<usize>().ok()?.checked_sub(self.first)?).copied()
    }

    /// The file's own text for a value of the abridged one.
    pub(super) fn restore<'r>(&'r self, raw: &'r RawValue) -> &'r str {
        self.cut_for(raw).unwrap_or(raw.get())
    }

    /// The same, to keep.
    pub(super) fn keep(&self, raw: &RawValue) -> Bytes {
        let copy = || Bytes::copy_from_slice(raw.get().as_bytes());
        self.cut_for(raw).map_or_else(copy, |cut| self.file.slice_ref(cut.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cuts, after checking that putting them back gives the whole.
    fn cuts(whole: &'static str) -> Vec<String> {
        let file = Bytes::from(whole);
        let abridged = Abridged::new(&file, whole);
        let put_back = |text: String, (cut, part): (usize, &&str)| text.replace(&(whole.len() + cut).to_string(), part);
        assert_eq!(abridged.cuts.iter().enumerate().fold(abridged.text.clone(), put_back), whole);
        abridged.cuts.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn braces_and_quotes_in_strings_do_not_end_metadata() {
        assert_eq!(
            cuts(r#"{"o": [], "metadata": {"a": "}\"}\\", "b": {}}, "c": "}"}"#),
            [r#"{"a": "}\"}\\", "b": {}}"#]
        );
    }

    #[test]
    fn a_brace_after_a_quote_ends_metadata_only_where_the_quote_ends_a_string() {
        assert_eq!(cuts(r#"{"o": [], "metadata": {"a": "b"}, "c": "d"}"#), [r#"{"a": "b"}"#]);
        assert_eq!(cuts(r#"{"o": [], "metadata": {"a":"}", "b": "c"}}"#), [r#"{"a":"}", "b": "c"}"#]);
        assert_eq!(cuts(r#"{"o": [], "metadata": {"a": "b\"}"}}"#), [r#"{"a": "b\"}"}"#]);
    }

    #[test]
    fn equal_tensors_are_one_cut_even_when_called_dtype() {
        let whole = r#"{"dtype": {"dtype": 7, "layout": 7}, "metadata": {"dtype": 7, "layout": 7}}"#;
        assert_eq!(cuts(whole), [r#"{"dtype": 7, "layout": 7}"#]);
    }

    #[test]
    fn what_ends_elsewhere_is_left_whole() {
        assert!(cuts(r#"[{"dtype": 7}, {"layout": 7}]"#).is_empty());
        assert!(cuts(r#"{"dtype": 7, "layout": 7, "more": 1}"#).is_empty());
        assert!(cuts(r#"{"o": [], "metadata": {"a": "cut"#).is_empty());
    }
}
