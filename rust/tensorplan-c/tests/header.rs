//! The committed header is what cbindgen makes of the source.

use std::path::Path;

#[test]
fn the_header_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let bindings = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs")).generate().unwrap();
    let (path, mut generated) = (root.join("include/tensorplan.h"), Vec::new());
    bindings.write(&mut generated);
    if std::env::var_os("WRITE_HEADER").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    assert!(
        std::fs::read(&path).unwrap() == generated,
        "include/tensorplan.h is stale: run WRITE_HEADER=1 cargo test -p tensorplan-c --features header --test header"
    );
}
