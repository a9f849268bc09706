//! Many expressions as one straight line of instructions, each distinct subexpression computed once.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::number::{Missing, Number};
use super::{Expr, Func, Term};
use crate::error::Result;

/// The result of one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Register(u32);

impl Register {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Instruction {
    Input(u32),
    Constant(Number),
    Apply(Func, [Register; 3]),
}

/// Instruction `i` writes register `i`, and reads only earlier ones.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tape {
    inputs: Vec<Arc<str>>,
    instructions: Vec<Instruction>,
}

/// The registers after a run. One that overflowed is an error only when it is read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Registers(Vec<Number>);

impl Registers {
    fn number(&self, register: Register) -> Number {
        self.0.get(register.0 as usize).copied().unwrap_or(Number::Missing(Missing::Unknown))
    }

    pub(crate) fn int(&self, register: Register) -> Result<i64> {
        self.number(register).int()
    }

    pub(crate) fn expr(&self, register: Register) -> Expr {
        Expr::number(self.number(register))
    }
}

impl Tape {
    pub(crate) fn len(&self) -> usize {
        self.instructions.len()
    }

    pub(crate) fn run(&self, value_of: impl Fn(&str) -> Option<i64>) -> Registers {
        let mut done = Registers(Vec::with_capacity(self.len()));
        for instruction in &self.instructions {
            let value = match *instruction {
                Instruction::Constant(number) => number,
                Instruction::Apply(func, [a, b, c]) => func.apply(done.number(a), done.number(b), done.number(c)),
                Instruction::Input(index) => {
                    value_of(&self.inputs[index as usize]).map_or(Number::Missing(Missing::Unknown), Number::Int)
                }
            };
            done.0.push(value);
        }
        done
    }
}

#[derive(Default)]
pub(crate) struct TapeBuilder {
    tape: Tape,
    by_instruction: FxHashMap<Instruction, Register>,
    by_expr: FxHashMap<Expr, Register>,
}

impl TapeBuilder {
    fn push(&mut self, instruction: Instruction) -> Register {
        *self.by_instruction.entry(instruction).or_insert_with(|| {
            self.tape.instructions.push(instruction);
            Register(u32::try_from(self.tape.len() - 1).unwrap_or(u32::MAX))
        })
    }

    fn constant(&self, register: Register) -> Option<Number> {
        if let Instruction::Constant(number) = self.tape.instructions.get(register.0 as usize)? {
            Some(*number)
        } else {
            None
        }
    }

    pub(crate) fn int(&mut self, value: i64) -> Register {
        self.push(Instruction::Constant(Number::Int(value)))
    }

    pub(crate) fn apply(&mut self, func: Func, a: Register, b: Register) -> Register {
        match (func, self.constant(a), self.constant(b)) {
            (_, Some(a), Some(b)) => self.push(Instruction::Constant(func.apply(a, b, b))),
            (Func::Add, Some(Number::Int(0)), _) | (Func::Mul, Some(Number::Int(1)), _) => b,
            (Func::Add, _, Some(Number::Int(0))) | (Func::Mul, _, Some(Number::Int(1))) => a,
            (Func::Max | Func::Min, ..) if a == b => a,
            (Func::Add | Func::Mul | Func::Max | Func::Min, ..) => {
                self.push(Instruction::Apply(func, [a.min(b), a.max(b), a.max(b)]))
            }
            _ => self.push(Instruction::Apply(func, [a, b, b])),
        }
    }

    /// `func` over all of `operands`, or `empty` if there are none.
    pub(crate) fn reduce(&mut self, func: Func, mut operands: Vec<Register>, empty: i64) -> Register {
        // In one order, equal sets share their instructions.
        operands.sort_unstable();
        if func == Func::Max {
            operands.dedup();
        }
        operands.into_iter().reduce(|a, b| self.apply(func, a, b)).unwrap_or_else(|| self.int(empty))
    }

    pub(crate) fn add(&mut self, expr: &Expr) -> Register {
        let Some(term) = expr.term() else {
            return self.push(Instruction::Constant(expr.as_number().unwrap_or(Number::Missing(Missing::Unknown))));
        };
        if let Some(&register) = self.by_expr.get(expr) {
            return register;
        }
        let register = match term {
            Term::Symbol(symbol) => {
                self.tape.inputs.push(symbol.name.clone());
                self.push(Instruction::Input(u32::try_from(self.tape.inputs.len() - 1).unwrap_or_default()))
            }
            Term::Sum(constant, terms) => {
                let start = self.int(*constant);
                terms.iter().fold(start, |sum, (term, scale)| {
                    let (term, scale) = (self.add(term), self.int(*scale));
                    let product = self.apply(Func::Mul, term, scale);
                    self.apply(Func::Add, sum, product)
                })
            }
            Term::Product(factors) => self.call(Func::Mul, factors),
            Term::Call(func, operands) => self.call(*func, operands),
        };
        self.by_expr.insert(expr.clone(), register);
        register
    }

    fn call(&mut self, func: Func, operands: &[Expr]) -> Register {
        let operands: Vec<_> = operands.iter().map(|operand| self.add(operand)).collect();
        match operands[..] {
            [condition, a, b] if func == Func::If => self.push(Instruction::Apply(func, [condition, a, b])),
            [only] => self.apply(func, only, only),
            _ => operands.into_iter().reduce(|a, b| self.apply(func, a, b)).unwrap_or_else(|| self.int(0)),
        }
    }

    pub(crate) fn finish(self) -> Tape {
        self.tape
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "r{}", self.0)
    }
}

impl fmt::Display for Tape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, instruction) in self.instructions.iter().enumerate() {
            write!(f, "r{index} = ")?;
            match *instruction {
                Instruction::Input(input) => writeln!(f, "input {}", self.inputs[input as usize])?,
                Instruction::Constant(number) => writeln!(f, "{}", Expr::number(number))?,
                Instruction::Apply(func, [a, b, c]) => {
                    let name = format!("{func:?}").to_lowercase();
                    match func {
                        Func::If => writeln!(f, "{name} {a} {b} {c}")?,
                        _ if func.is_unary() => writeln!(f, "{name} {a}")?,
                        _ => writeln!(f, "{name} {a} {b}")?,
                    }
                }
            }
        }
        Ok(())
    }
}
