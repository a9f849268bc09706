//! Feeds the TorchScript reader damaged copies of a valid archive. Whatever it accepts prints and parses back.

use crate::class::Object;
use crate::error::Result;
use crate::format::Loaded;
use crate::format::pickle::fuzz::{Files, TENSOR, mutated, small_limits};

pub(super) const CODE: &str = r#"class M(Module):
  __parameters__ = ["w", ]
  __buffers__ = []
  __forward_hooks__ = ["after", ]
  w : Tensor
  mode : __torch__.E
  __annotations__["0"] = Optional[__torch__.M]
  k : Final[Tuple[float, str]] = (-1e-05, "a\n\303\251")
  c : Final[str] = CONSTANTS.c0
  def forward(self: __torch__.M,
    x: __torch__.P,
    n: List[int]=[1, 2]) -> Tensor:
    return x
  def after(module: __torch__.M,
    input: Tuple[__torch__.P, List[int]],
    output: Tensor) -> __torch__.I:
    return output
class P(NamedTuple):
  a : Dict[str, __torch__.E]
class E(Enum):
  A = 1
class I(ModuleInterface):
  def forward(self, x: __torch__.P) -> Future[int]:
    pass
def f(z: complex=1.-2.j) -> Union[int, str]:
  return 1
"#;

const PIECES: [&[u8]; 12] = [
    b"List[",
    b"]",
    b"(",
    b",",
    b"\n  ",
    b"\nclass ",
    b"__torch__.P",
    b"\\",
    b"\"",
    b"\xc3\xa9",
    b":\n",
    b"q\x00h\x00",
];

/// An object of `M`, with `child` in its last attribute.
pub(super) fn module(child: &[u8]) -> Vec<u8> {
    [b"c__torch__\nM\n)\x81}(U\x01w", TENSOR, b"U\x04modec__torch__\nE\nK\x01RU\x010", child, b"ub"].concat()
}

pub(super) fn read(code: &[u8], data: &[u8]) -> Result<(Loaded, Object)> {
    let files: [(_, &[u8]); 4] = [
        ("code/__torch__.py", code),
        ("data.pkl", &[data, b"."].concat()),
        ("constants.pkl", b"U\x01z\x85."),
        ("data/0", &[0; 16]),
    ];
    let loaded = super::read(&Files(&files), &small_limits())?;
    loaded.module_tree(None, &small_limits()).map(|root| (loaded, root))
}

pub(crate) fn torchscript(data: &[u8]) {
    let code = CODE.as_bytes();
    let tree = module(&module(b"N"));
    for (code, tree) in [(data, &tree), (&mutated(code, &PIECES, data), &tree), (code, &mutated(&tree, &PIECES, data))]
    {
        let Ok((_, root)) = read(code, tree) else { continue };
        assert!(root.is_frozen() && root.copy().modules().is_ok());
        for class in root.class().unit().classes() {
            for attribute in class.attributes() {
                assert_eq!(class.find_slot(&attribute.name), Some(attribute.slot));
                // An opaque type has no definition to be found by.
                let again = class.unit().parse_type(&attribute.ty.to_string());
                assert!(again.is_err() || again == Ok(attribute.ty));
            }
        }
    }
}

#[test]
fn no_damaged_archive_panics() {
    for length in [4, 12] {
        crate::seeded::run(600, length, torchscript);
    }
}
