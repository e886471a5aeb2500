//! The committed header is what cbindgen makes of the source, and C#'s declarations follow it. `UPDATE_HEADER=1`
//! rewrites both.

mod csharp;

use std::path::Path;

#[test]
fn the_header_and_the_declarations_are_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap();
    let mut made = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(folder.join("src/lib.rs"))
        .generate()
        .unwrap()
        .write(&mut made);
    let header = String::from_utf8(made).unwrap();
    for (path, text) in
        [("../dotnet/src/Native.g.cs", csharp::declarations(&header)), ("include/tickwire.h", header)]
    {
        if std::env::var_os("UPDATE_HEADER").is_some() {
            std::fs::write(folder.join(path), &text).unwrap();
        }
        assert!(
            std::fs::read_to_string(folder.join(path)).unwrap() == text,
            "run `UPDATE_HEADER=1 cargo test --test header`"
        );
    }
}
