//! Checks on expressions, for the fuzzer and for `cargo test`.

use arbitrary::Unstructured;

use super::number::Number;
use super::{Expr, Func, Origin, Range, TapeBuilder, parse};
use crate::limits::Limits;

/// Any text parses or is refused, and what parses can be printed.
pub(crate) fn expression_text(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    if let Ok(expr) = parse(&text, &Limits::default(), &mut |name| Ok(Expr::symbol(name))) {
        let _ = expr.evaluate(&|name| Some(name.len() as i64));
        assert!(!expr.to_string().is_empty() || expr.as_symbol().is_some());
    }
}

const NAMES: [&str; 3] = ["a", "b", "c"];

/// A random expression, with the value of the operations as they were written.
fn generate(input: &mut Unstructured, symbols: &[(Expr, i64)], depth: u32) -> arbitrary::Result<(Expr, Number)> {
    use Func::*;
    if depth == 0 || input.ratio(1, 5)? {
        let constant = input.int_in_range(-4..=12)?;
        let (expr, value) =
            if input.ratio(3, 5)? { input.choose(symbols)?.clone() } else { (constant.into(), constant) };
        return Ok((expr, Number::Int(value)));
    }
    let funcs =
        [Add, Add, Add, Mul, Mul, FloorDiv, FloorDiv, Mod, Min, Max, IsZero, NotZero, NotNegative, If, Floor, Ceil];
    let func = *input.choose(&funcs)?;
    let mut operand = || generate(input, symbols, depth - 1);
    let (a, x) = operand()?;
    if matches!(func, Floor | Ceil) {
        let (b, y) = operand()?;
        let quotient = TrueDiv.apply(x, y, y);
        return Ok((Expr::call(func, &[a.true_div(b)]), func.apply(quotient, x, x)));
    }
    if func.is_unary() {
        return Ok((Expr::call(func, &[a]), func.apply(x, x, x)));
    }
    let (b, y) = operand()?;
    if func == If {
        let (c, z) = operand()?;
        return Ok((a.select(b, c), func.apply(x, y, z)));
    }
    Ok((Expr::call(func, &[a, b]), func.apply(x, y, y)))
}

/// Simplifying keeps the value and the range holds it; so do printing and parsing, and the tape.
pub(crate) fn expression_algebra(data: &[u8]) {
    let mut input = Unstructured::new(data);
    let symbols = NAMES.map(|name| {
        let [min, above, room] = [-2..=3, 0..=9, 0..=9].map(|range| input.int_in_range(range).unwrap_or(0));
        let max = if room > 5 { i64::MAX } else { min + above + room };
        (Expr::ranged(name, Range::new(min, max), Origin::Input), min + above)
    });
    let Ok((expr, Number::Int(expected))) = generate(&mut input, &symbols, 4) else { return };
    if expr.is_missing() {
        return;
    }
    let find = |name: &str| NAMES.iter().position(|other| *other == name).map(|index| &symbols[index]);
    let value_of = |name: &str| find(name).map(|symbol| symbol.1);
    let check = |what: &str, value: crate::Result<i64>| match value {
        Err(error) if error.kind() == crate::ErrorKind::Overflow => {}
        value => assert_eq!(value, Ok(expected), "{what} of {expr} at {symbols:?}"),
    };
    assert!(expr.range().contains(expected), "{expr} leaves its range at {symbols:?}");
    check("value", expr.evaluate(&value_of));
    let mut tape = TapeBuilder::default();
    let register = tape.add(&expr);
    check("tape", tape.finish().run(value_of).int(register));
    let numbers = &mut |name: &str| Ok(value_of(name).map_or(Expr::UNKNOWN, Expr::int));
    if let Ok(parsed) = parse(&expr.to_string(), &Limits::default(), numbers) {
        check("text", parsed.evaluate(&value_of));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn simplifying_keeps_the_value() {
        crate::seeded::run(20_000, 96, expression_algebra);
    }

    #[test]
    fn no_text_panics() {
        crate::seeded::run(500, 24, expression_text);
    }

    #[track_caller]
    fn check(text: &str, expected: &str) {
        assert_eq!(text.parse::<Expr>().unwrap().to_string(), expected);
    }

    #[test]
    fn expressions_come_out_as_a_person_writes_them() {
        check("((((h - 1)//2 + 1) - 1)//2 + 1 - 1)//2 + 1", "(h + 7)//8");
        check("(4*b*s)//(2*b)", "2*s");
        check("(8*p*b + 8*s*b)//(2*p + 2*s)", "4*b");
        check("min(n, 9223372036854775807)", "n");
        check("min(n//2, n)", "n//2");
        check("min(min(n, 512), n)", "min(n, 512)");
        check("floor(h*0.5)", "h//2");
        check("not n > 512", "n <= 512");
        check("(6*n + 4) % 3", "1");
        check("2^10 + 3*n^2", "3*n**2 + 1024");
        check("a if a > b else b", "max(a, b)");
        check("0 <= n - 1 < 5", "n <= 5 and n >= 1");
    }

    #[test]
    fn sympy_constructor_text_is_read() {
        check("Mul(Integer(-2), Symbol('s77', positive=True, integer=True))", "-2*s77");
        check("LessThan(Symbol('u0', integer=True), Integer(64))", "u0 <= 64");
        check("TruncToInt(Mul(Float('1.5', precision=53), ToFloat(Symbol('s'))))", "(3*s)//2");
        check("Piecewise(ExprCondPair(a, Equality(b, 1)), ExprCondPair(c, true))", "a if b == 1 else c");
        check("PythonMod(Integer(7), Integer(-2))", "-1");
    }

    #[test]
    fn a_bound_past_64_bits_is_no_bound_but_such_a_size_is_refused() {
        check("LessThan(Symbol('u1', integer=True), Integer(36893488147419103224))", "1");
        assert_eq!("n + 36893488147419103224".parse::<Expr>().unwrap_err().kind(), crate::ErrorKind::Overflow);
    }

    #[test]
    fn a_float32_scale_names_its_operand_once_and_is_read_back() {
        let scale = Expr::float(f64::from(0.7_f32));
        let twice = Expr::symbol("n").scaled(&scale).scaled(&scale);
        assert_eq!(twice.show(&|_| "n".into()), "floor32(floor32(n*0.699999988079071)*0.699999988079071)");
        assert_eq!(twice.to_string().parse::<Expr>(), Ok(twice.clone()));
        // In float64, 100 would become 69 and then 48.
        assert_eq!(twice.evaluate(&|_| Some(100)), Ok(49));
    }

    #[test]
    fn code_and_deep_nesting_are_refused() {
        assert!("__import__('os')".parse::<Expr>().is_err());
        assert_eq!("(".repeat(9999).parse::<Expr>().unwrap_err().kind(), crate::ErrorKind::Limit);
    }
}
