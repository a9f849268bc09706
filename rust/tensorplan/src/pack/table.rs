//! Buffers as CSV, in MiniMalloc's form: the columns `id,lower,upper,size`, with `upper` exclusive.
//! A column that we do not know is refused, since it may hold a constraint that the packing would break.

use std::fmt::Display;
use std::num::{IntErrorKind, ParseIntError};

use csv::{ReaderBuilder, StringRecord, Trim, Writer};
use rustc_hash::FxHashMap;

use super::Item;
use crate::error::{Result, bail, ensure, err};

const COLUMNS: [&str; 4] = ["id", "lower", "upper", "size"];
const OFFSET: &str = "offset";
/// The column of results, so that a packed file can be packed again, and those that hold only words for people.
const IGNORED: [&str; 9] = [OFFSET, "comment", "comments", "description", "name", "note", "notes", "remark", "remarks"];
const EXPECTED: &str = "the header must be id,lower,upper,size, separated by commas, semicolons or tabs";
const NOT_UTF8: &str = "this is not UTF-8 text: save the file as CSV in UTF-8";
/// What spreadsheets put between fields.
const SEPARATORS: [u8; 3] = *b",;\t";

/// Reads the ids and items of a CSV file with the columns `id`, `lower`, `upper` and `size`, in any order and case.
///
/// Fields are separated as in the header, by commas, semicolons or tabs. A column of offsets or notes is ignored, as are a
/// title above the header, blank rows, a byte-order mark, spaces around a field, and a last row with only the total size.
///
/// # Errors
/// `Format`, with the line and the cause, for anything else.
pub fn read_csv(data: &[u8]) -> Result<(Vec<String>, Vec<Item>)> {
    let (first, separator) = find_header(data)?;
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    let mut reader = builder.from_reader(&data[first..]);
    let mut row = StringRecord::new();
    let mut header = None;
    let mut ids = Vec::new();
    let mut items = Vec::new();
    let mut starts = Vec::new();
    let mut total_start = None;
    let mut totals = Totals::default();
    loop {
        let start = first + reader.position().byte() as usize;
        let place = || format!("line {}", line_at(data, start));
        match reader.read_record(&mut row) {
            Ok(true) => {}
            Ok(false) => break,
            Err(_) => bail!(Format, "{}: {NOT_UTF8}", place()),
        }
        if row.iter().all(str::is_empty) {
            continue;
        }
        let Some(header) = &header else {
            header = Some(Header::read(&row).map_err(|error| error.at(place()))?);
            continue;
        };
        let Some((id, item)) = header.parse(&row, &mut totals).map_err(|error| error.at(place()))? else {
            total_start = Some(start);
            continue;
        };
        if let Some(line) = total_start.map(|start| line_at(data, start)) {
            bail!(Format, "line {line}: this row has no lifetime, and is not the total, since buffers follow it");
        }
        ids.push(id.to_owned());
        items.push(item);
        starts.push(start);
    }
    let mut seen = FxHashMap::default();
    for (id, start) in ids.iter().zip(starts) {
        if let Some(first) = seen.insert(id, start) {
            let (line, first) = (line_at(data, start), line_at(data, first));
            bail!(Format, "line {line}: the id {} is already on line {first}", quoted(id));
        }
    }
    Ok((ids, items))
}

/// Where the header starts, and its separator: the first line that names all the columns, or else the most of them.
fn find_header(data: &[u8]) -> Result<(usize, u8)> {
    let mut best = (0, 0, b',');
    let mut start = 0;
    let mut above = None;
    for line in data.split(|byte| matches!(byte, b'\r' | b'\n')) {
        let text = String::from_utf8_lossy(line);
        for separator in SEPARATORS {
            let fields = || text.split(char::from(separator)).map(|field| field.trim_matches(is_padding));
            let named =
                COLUMNS.iter().filter(|column| fields().any(|field| field.eq_ignore_ascii_case(column))).count();
            if named > best.0 {
                best = (named, start, separator);
            }
            if fields().filter(|field| whole_number(field).is_ok()).count() >= 3 {
                above.get_or_insert(start);
            }
        }
        if best.0 == COLUMNS.len() {
            break;
        }
        start += line.len() + 1;
    }
    let (named, start, separator) = best;
    if named == 0 {
        ensure!(str::from_utf8(data).is_ok() && !data.contains(&0), Format, "line 1: {NOT_UTF8}");
        let found = if data.trim_ascii().is_empty() { "the file is empty" } else { "the file has no header" };
        bail!(Format, "line 1: {found}: {EXPECTED}");
    }
    if let Some(row) = above.filter(|&row| row < start) {
        bail!(Format, "line {}: this looks like a buffer, but is above the header", line_at(data, row));
    }
    Ok((start, separator))
}

fn is_padding(character: char) -> bool {
    character.is_whitespace() || matches!(character, '"' | '\u{feff}')
}

/// Spreadsheets write 64 as `64.0` or `64,00`. With three zeros, the mark may be one between thousands.
fn whole_number(text: &str) -> Result<i64, ParseIntError> {
    match text.split_once(['.', ',']) {
        Some((whole, "0" | "00")) => whole.parse(),
        _ => text.parse(),
    }
}

/// The line of the first row from byte `start` on. The reader's own count is taken before it skips line ends.
fn line_at(data: &[u8], start: usize) -> usize {
    let end = start + data.iter().skip(start).take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
    let ends_line = |&at: &usize| match data.get(at) {
        Some(b'\r') => data.get(at + 1) != Some(&b'\n'),
        other => other == Some(&b'\n'),
    };
    1 + (0..end).filter(ends_line).count()
}

fn quoted(field: &str) -> String {
    match field.char_indices().nth(60) {
        Some((cut, _)) => format!("{:?}...", &field[..cut]),
        None => format!("{field:?}"),
    }
}

/// The sums of `lower`, `upper` and `size` over the rows so far, if there are any.
#[derive(Default)]
struct Totals(Option<[i128; 3]>);

impl Totals {
    fn has_size(&self, size: i64) -> bool {
        self.0.is_some_and(|[_, _, sum]| sum == size.into())
    }

    /// Refuses a row that looks like totals. It has a lifetime, so it may be a buffer, and dropping one is unsafe.
    fn add(&mut self, id: &str, row: [i64; 3]) -> Result<()> {
        let is = |label: &str| id.split([' ', ':']).any(|word| word.eq_ignore_ascii_case(label));
        // Tensors are often named `sum`, so that name needs more evidence.
        let suspect = self.has_size(row[2])
            && (["total", "totals", "subtotal"].into_iter().any(is)
                || is("sum") && self.0 == Some(row.map(i128::from)));
        ensure!(
            !suspect,
            Format,
            "{} looks like a row of totals: delete it, or rename it if it is a buffer",
            quoted(id)
        );
        for (sum, number) in self.0.get_or_insert_default().iter_mut().zip(row) {
            *sum += i128::from(number);
        }
        Ok(())
    }
}

struct Header {
    /// Where each of [`COLUMNS`] is.
    positions: [usize; 4],
    named: Vec<bool>,
}

impl Header {
    fn read(row: &StringRecord) -> Result<Self> {
        let mut found = [None; 4];
        for (position, name) in row.iter().enumerate() {
            if let Some(column) = COLUMNS.iter().position(|column| name.eq_ignore_ascii_case(column)) {
                ensure!(found[column].replace(position).is_none(), Format, "the column {name:?} appears twice");
            } else if !name.is_empty() && !IGNORED.iter().any(|ignored| name.eq_ignore_ascii_case(ignored)) {
                bail!(Format, "unknown column {}: {EXPECTED}", quoted(name));
            }
        }
        let mut positions = [0; 4];
        for ((position, found), name) in positions.iter_mut().zip(found).zip(COLUMNS) {
            *position = found.ok_or_else(|| err!(Format, "the column {name:?} is missing: {EXPECTED}"))?;
        }
        Ok(Self { positions, named: row.iter().map(|name| !name.is_empty()).collect() })
    }

    /// The buffer in a row, which is added to `totals`. A row of totals has none.
    fn parse<'a>(&self, row: &'a StringRecord, totals: &mut Totals) -> Result<Option<(&'a str, Item)>> {
        for (position, field) in row.iter().enumerate() {
            let expected = field.is_empty() || self.named.get(position) == Some(&true);
            ensure!(
                expected,
                Format,
                "field {} holds {}, but has no column in the header",
                position + 1,
                quoted(field)
            );
        }
        let field = |column: usize| {
            let text = row.get(self.positions[column]).filter(|text| !text.is_empty());
            text.ok_or_else(|| err!(Format, "{} is missing", COLUMNS[column]))
        };
        let number = |column: usize| {
            let (name, text) = (COLUMNS[column], field(column)?);
            whole_number(text).map_err(|error| match error.kind() {
                IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => {
                    err!(Format, "{name} is {}, which does not fit in 64 bits", quoted(text))
                }
                _ => err!(Format, "{name} is {}, but must be a whole number in plain digits", quoted(text)),
            })
        };
        if field(1).is_err() && field(2).is_err() && number(3).is_ok_and(|size| totals.has_size(size)) {
            return Ok(None);
        }
        let (id, lower, upper, size) = (field(0)?, number(1)?, number(2)?, number(3)?);
        totals.add(id, [lower, upper, size])?;
        ensure!(lower <= upper, Format, "the buffer ends before it starts: lower is {lower} and upper {upper}");
        let size = u64::try_from(size).map_err(|_| err!(Format, "size is {size}, but cannot be negative"))?;
        Ok(Some((id, Item::new(lower, upper, size))))
    }
}

/// The text that [`read_csv`] reads, with a row for each pair of an id and an item.
pub fn write_csv(ids: impl IntoIterator<Item = impl Display>, items: &[Item]) -> String {
    write(&COLUMNS, ids.into_iter().zip(items).map(|(id, item)| fields(&id, item)))
}

/// As [`write_csv`], with an `offset` column: the form in which MiniMalloc writes a solution.
pub fn write_packed_csv(ids: impl IntoIterator<Item = impl Display>, items: &[Item], offsets: &[u64]) -> String {
    let rows = ids.into_iter().zip(items).zip(offsets);
    let rows = rows.map(|((id, item), offset)| fields(&id, item).into_iter().chain([offset.to_string()]));
    write(&[&COLUMNS[..], &[OFFSET]].concat(), rows)
}

fn fields(id: &impl Display, item: &Item) -> [String; 4] {
    [id.to_string(), item.lower.to_string(), item.upper.to_string(), item.size.to_string()]
}

fn write(header: &[&str], mut rows: impl Iterator<Item = impl IntoIterator<Item = String>>) -> String {
    let mut bytes = Vec::new();
    let mut writer = Writer::from_writer(&mut bytes);
    let written = writer.write_record(header).and_then(|()| rows.try_for_each(|row| writer.write_record(row)));
    debug_assert!(written.is_ok(), "rows of one length cannot fail to go into memory");
    drop(writer);
    String::from_utf8_lossy(&bytes).into_owned()
}
