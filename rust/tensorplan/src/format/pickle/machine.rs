//! Runs a pickle's opcodes to build data, and calls nothing: a call is recorded with its arguments.
//!
//! Items sit in one flat list and refer to each other by [`Id`], so what was shared stays shared, and neither depth nor
//! a cycle costs any stack, here or on drop.

use std::borrow::Cow;
use std::collections::HashMap;

use bytes::Bytes;

use crate::Limits;
use crate::error::{Error, Result, bail, ensure, err};

const HIGHEST_PROTOCOL: u8 = 5;
/// One long dict can serve many objects, so a search for a field goes no further than this.
const MOST_FIELDS: usize = 32;

/// An item of the pickle that gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id(u32);

#[derive(Debug)]
pub(crate) enum Item<'a> {
    None,
    Bool(bool),
    Int(i64),
    /// An integer that does not fit in 64 bits.
    HugeInt,
    Float(f64),
    Str(Cow<'a, str>),
    Bytes(&'a [u8]),
    Tuple(Vec<Id>),
    List(Vec<Id>),
    Set(Vec<Id>),
    /// Each key, followed by its value.
    Dict(Vec<Id>),
    /// The strings that name a module and something in it.
    Global(Id, Id),
    /// A reference to something outside the pickle.
    Persistent(Id),
    Call(Box<Call>),
}

/// What calling `callee` would have returned, and what the pickle then put into that.
#[derive(Debug)]
pub(crate) struct Call {
    pub callee: Id,
    /// A tuple, except that TorchScript gives an enum its bare value.
    pub arguments: Id,
    pub state: Option<Id>,
    pub items: Vec<Id>,
    /// Each key, followed by its value.
    pub entries: Vec<Id>,
}

#[derive(Debug)]
pub(crate) struct Pickle<'a> {
    source: &'a Bytes,
    items: Vec<Item<'a>>,
    pub root: Id,
}

impl<'a> Pickle<'a> {
    pub fn read(data: &'a Bytes, limits: &Limits) -> Result<Self> {
        let mut machine = Machine { rest: data, limits: *limits, ..Machine::default() };
        loop {
            let at = data.len() - machine.rest.len();
            match machine.step() {
                Ok(None) => {}
                Ok(Some(root)) => return Ok(Self { source: data, items: machine.items, root }),
                Err(error) => return Err(error.at(format_args!("pickle byte {at}"))),
            }
        }
    }

    pub fn get(&self, id: Id) -> &Item<'a> {
        self.items.get(id.0 as usize).unwrap_or(&Item::None)
    }

    pub fn str(&self, id: Id) -> Option<&str> {
        if let Item::Str(text) = self.get(id) { Some(text) } else { None }
    }

    pub fn int(&self, id: Id) -> Option<i64> {
        if let Item::Int(number) = self.get(id) { Some(*number) } else { None }
    }

    /// The items of a tuple or a list.
    pub fn sequence(&self, id: Id) -> Option<&[Id]> {
        if let Item::Tuple(items) | Item::List(items) = self.get(id) { Some(items) } else { None }
    }

    /// The module and name of a global.
    pub fn global(&self, id: Id) -> Option<(&str, &str)> {
        if let Item::Global(module, name) = self.get(id) { self.str(*module).zip(self.str(*name)) } else { None }
    }

    /// The module, name and arguments of a call to a global.
    pub fn call(&self, id: Id) -> Option<(&str, &str, &[Id])> {
        let Item::Call(call) = self.get(id) else { return None };
        let (module, name) = self.global(call.callee)?;
        Some((module, name, self.sequence(call.arguments).unwrap_or(std::slice::from_ref(&call.arguments))))
    }

    /// What an object was given after it was made.
    pub fn state(&self, id: Id) -> Option<Id> {
        if let Item::Call(call) = self.get(id) { call.state } else { None }
    }

    /// Each key and value of a dict, or nothing.
    pub fn entries(&self, id: Id) -> &[[Id; 2]] {
        if let Item::Dict(entries) = self.get(id) { entries.as_chunks().0 } else { &[] }
    }

    /// The value of a key among a dict's first entries, where an object's own attributes are.
    pub fn field(&self, dict: Id, key: &str) -> Option<Id> {
        self.entries(dict).iter().take(MOST_FIELDS).find(|entry| self.str(entry[0]) == Some(key)).map(|entry| entry[1])
    }

    /// The bytes of one of its items, without a copy.
    pub fn keep(&self, bytes: &'a [u8]) -> Bytes {
        self.source.slice_ref(bytes)
    }

    /// What TorchScript wrapped to give it a type, or else `id` itself.
    pub fn untagged(&self, id: Id) -> Id {
        match self.call(id) {
            Some(("torch.jit._pickle", _, [inner, ..])) => *inner,
            _ => id,
        }
    }
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    limits: Limits,
    items: Vec<Item<'a>>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u32, Id>,
    pushes: u64,
}

fn underflow() -> Error {
    err!(Format, "an opcode takes more than is on the stack")
}

/// A little-endian two's complement integer of any length.
fn long(bytes: &[u8]) -> Item<'static> {
    let fill = if bytes.last().is_some_and(|top| top & 0x80 != 0) { 0xff } else { 0 };
    let number = i64::from_le_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(fill)));
    let fits = bytes.iter().skip(8).all(|&byte| byte == fill) && (number < 0) == (fill != 0);
    if fits { Item::Int(number) } else { Item::HugeInt }
}

fn text(bytes: &[u8]) -> Item<'_> {
    // Python lets a lone surrogate through, as in a file name that was never valid text.
    Item::Str(String::from_utf8_lossy(bytes))
}

impl<'a> Machine<'a> {
    fn take(&mut self, count: u64) -> Result<&'a [u8]> {
        let split = usize::try_from(count).ok().and_then(|count| self.rest.split_at_checked(count));
        let left = self.rest.len();
        let (taken, rest) =
            split.ok_or_else(|| err!(Format, "it is cut short: {count} bytes are needed, {left} left"))?;
        self.rest = rest;
        Ok(taken)
    }

    fn unsigned(&mut self, width: u64) -> Result<u64> {
        Ok(self.take(width)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn counted(&mut self, width: u64) -> Result<&'a [u8]> {
        let count = self.unsigned(width)?;
        self.take(count)
    }

    fn line(&mut self) -> Result<&'a [u8]> {
        let line = self.take(self.rest.iter().take_while(|&&byte| byte != b'\n').count() as u64)?;
        self.take(1).map(|_| line)
    }

    fn count(&mut self) -> Result<()> {
        self.pushes += 1;
        self.limits.check_pickle_size(self.pushes)
    }

    fn push(&mut self, id: Id) -> Result<()> {
        self.stack.push(id);
        self.count()
    }

    fn add(&mut self, item: Item<'a>) -> Result<Id> {
        let id = u32::try_from(self.items.len()).map_err(|_| err!(Limit, "it has more than 2^32 objects"))?;
        self.items.push(item);
        Ok(Id(id))
    }

    fn top(&self) -> Result<Id> {
        let floor = self.marks.last().copied().unwrap_or(0);
        self.stack.last().copied().filter(|_| self.stack.len() > floor).ok_or_else(underflow)
    }

    fn pop(&mut self) -> Result<Id> {
        self.top().inspect(|_| self.stack.truncate(self.stack.len() - 1))
    }

    fn pop_many(&mut self, count: u8) -> Result<Vec<Id>> {
        let mut items = (0..count).map(|_| self.pop()).collect::<Result<Vec<_>>>()?;
        items.reverse();
        Ok(items)
    }

    fn pop_marked(&mut self) -> Result<Vec<Id>> {
        let mark = self.marks.pop().ok_or_else(|| err!(Format, "an opcode needs a MARK, and there is none"))?;
        Ok(self.stack.split_off(mark))
    }

    fn pop_pairs(&mut self) -> Result<Vec<Id>> {
        let entries = self.pop_marked()?;
        ensure!(entries.len() % 2 == 0, Format, "a dict has a key without a value");
        Ok(entries)
    }

    fn target(&mut self) -> Result<&mut Item<'a>> {
        let top = self.top()?;
        self.items.get_mut(top.0 as usize).ok_or_else(underflow)
    }

    fn append(&mut self, new: Vec<Id>) -> Result<()> {
        match self.target()? {
            Item::List(items) | Item::Set(items) => items.extend(new),
            Item::Call(call) => call.items.extend(new),
            _ => bail!(Format, "items are added to something that is not a list or a set"),
        }
        Ok(())
    }

    fn set_items(&mut self, new: Vec<Id>) -> Result<()> {
        match self.target()? {
            Item::Dict(entries) => entries.extend(new),
            Item::Call(call) => call.entries.extend(new),
            _ => bail!(Format, "a key is set in something that is not a dict"),
        }
        Ok(())
    }

    fn build(&mut self) -> Result<()> {
        let state = self.pop()?;
        let Item::Call(call) = self.target()? else {
            bail!(Format, "state is given to something that is not an object")
        };
        call.state = Some(state);
        Ok(())
    }

    fn remember(&mut self, key: u64) -> Result<()> {
        self.memo.insert(key as u32, self.top()?);
        self.limits.check_pickle_size(self.memo.len())
    }

    fn recall(&mut self, key: u64) -> Result<()> {
        let id =
            self.memo.get(&(key as u32)).ok_or_else(|| err!(Format, "memo entry {key} is read before it is set"))?;
        self.push(*id)
    }

    /// Runs one opcode. The last one gives the result.
    fn step(&mut self) -> Result<Option<Id>> {
        let opcode = self.unsigned(1)? as u8;
        match opcode {
            b'.' => return self.pop().map(Some), // STOP
            0x80 => {
                let protocol = self.unsigned(1)?; // PROTO
                ensure!(protocol <= HIGHEST_PROTOCOL.into(), Unsupported, "pickle protocol {protocol} is not known");
            }
            0x95 => _ = self.take(8)?, // FRAME, a hint for buffering
            b'(' => self.count().map(|()| self.marks.push(self.stack.len()))?, // MARK
            b'0' if self.top().is_ok() => _ = self.pop()?, // POP
            b'0' | b'1' => _ = self.pop_marked()?, // POP_MARK
            b'2' => self.push(self.top()?)?, // DUP
            b'q' => self.unsigned(1).and_then(|key| self.remember(key))?, // BINPUT
            b'r' => self.unsigned(4).and_then(|key| self.remember(key))?, // LONG_BINPUT
            0x94 => self.remember(self.memo.len() as u64)?, // MEMOIZE
            b'h' => self.unsigned(1).and_then(|key| self.recall(key))?, // BINGET
            b'j' => self.unsigned(4).and_then(|key| self.recall(key))?, // LONG_BINGET
            b'a' => self.pop_many(1).and_then(|new| self.append(new))?, // APPEND
            b'e' | 0x90 => self.pop_marked().and_then(|new| self.append(new))?, // APPENDS, ADDITEMS
            b's' => self.pop_many(2).and_then(|new| self.set_items(new))?, // SETITEM
            b'u' => self.pop_pairs().and_then(|new| self.set_items(new))?, // SETITEMS
            b'b' => self.build()?,     // BUILD
            _ => {
                let item = self.make(opcode)?;
                self.add(item).and_then(|id| self.push(id))?;
            }
        }
        Ok(None)
    }

    /// Runs an opcode that makes an item.
    fn make(&mut self, opcode: u8) -> Result<Item<'a>> {
        Ok(match opcode {
            b'N' => Item::None,
            0x88 | 0x89 => Item::Bool(opcode == 0x88),   // NEWTRUE, NEWFALSE
            b'K' => Item::Int(self.unsigned(1)? as i64), // BININT1
            b'M' => Item::Int(self.unsigned(2)? as i64), // BININT2
            b'J' => long(self.take(4)?),                 // BININT
            0x8a => long(self.counted(1)?),              // LONG1
            0x8b => long(self.counted(4)?),              // LONG4
            // INT and LONG, with which protocol 1 writes bools and large numbers
            b'I' | b'L' => match String::from_utf8_lossy(self.line()?).trim_end_matches('L') {
                flag @ ("00" | "01") => Item::Bool(flag == "01"),
                digits => digits.parse().map_or(Item::HugeInt, Item::Int),
            },
            b'G' => Item::Float(f64::from_bits(self.unsigned(8)?.swap_bytes())), // BINFLOAT
            0x8c | b'U' => text(self.counted(1)?),                               // SHORT_BINUNICODE, SHORT_BINSTRING
            b'X' | b'T' => text(self.counted(4)?),                               // BINUNICODE, BINSTRING
            0x8d => text(self.counted(8)?),                                      // BINUNICODE8
            b'C' => Item::Bytes(self.counted(1)?),                               // SHORT_BINBYTES
            b'B' => Item::Bytes(self.counted(4)?),                               // BINBYTES
            0x8e | 0x96 => Item::Bytes(self.counted(8)?),                        // BINBYTES8, BYTEARRAY8
            b')' => Item::Tuple(Vec::new()),
            b']' => Item::List(Vec::new()),
            b'}' => Item::Dict(Vec::new()),
            0x8f => Item::Set(Vec::new()),
            0x85..=0x87 => Item::Tuple(self.pop_many(opcode - 0x84)?), // TUPLE1 to TUPLE3
            b't' => Item::Tuple(self.pop_marked()?),
            b'l' => Item::List(self.pop_marked()?),
            b'd' => Item::Dict(self.pop_pairs()?),
            0x91 => Item::Set(self.pop_marked()?), // FROZENSET
            b'Q' => Item::Persistent(self.pop()?), // BINPERSID
            b'c' => {
                let module = text(self.line()?);
                let name = text(self.line()?); // GLOBAL
                self.count()?;
                Item::Global(self.add(module)?, self.add(name)?)
            }
            0x93 => {
                let name = self.pop()?; // STACK_GLOBAL
                Item::Global(self.pop()?, name)
            }
            b'R' | 0x81 | 0x92 => {
                // REDUCE, NEWOBJ and NEWOBJ_EX, whose keyword arguments are of no use without the call
                self.pop_many(u8::from(opcode == 0x92))?;
                let arguments = self.pop()?;
                let callee = self.pop()?;
                Item::Call(Box::new(Call { callee, arguments, state: None, items: Vec::new(), entries: Vec::new() }))
            }
            b'F' | b'P' | b'S' | b'V' | b'g' | b'i' | b'o' | b'p' | 0x82..=0x84 | 0x97 | 0x98 => {
                bail!(Unsupported, "opcode {opcode:#04x} is not one that torch.save writes")
            }
            _ => bail!(Format, "{opcode:#04x} is not a pickle opcode"),
        })
    }
}
