//! The committed listings are what rustdoc finds. `UPDATE_API=1` rewrites them.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

fn check(package: &str) {
    let (folder, name) = (Path::new(env!("CARGO_MANIFEST_DIR")), package.replace('-', "_"));
    // The dependencies may have been checked already in the folder where this test was built.
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut rustdoc = Command::new(env!("CARGO"));
    rustdoc.current_dir(folder.join("../..")).args([
        "rustdoc",
        "--quiet",
        "--locked",
        "--all-features",
        "--lib",
        "-p",
        package,
    ]);
    // Its JSON output is not stable yet, so the compiler of a stable release must be told to give it.
    rustdoc.args(["--", "-Zunstable-options", "--output-format=json"]).env("RUSTC_BOOTSTRAP", &name);
    assert!(rustdoc.env("CARGO_TARGET_DIR", target).status().unwrap().success());
    // Auto traits stay in: a type that stops being `Send` breaks programs too.
    let api = public_api::Builder::from_rustdoc_json(target.join(format!("doc/{name}.json")))
        .omit_blanket_impls(true)
        .build()
        .unwrap();
    let is_promised = |line: &String| {
        !["Freeze", "UnsafeUnpin", "UnwindSafe", "StructuralPartialEq", "::Unpin"]
            .iter()
            .any(|marker| line.contains(marker))
    };
    let found: Vec<String> = api.items().map(ToString::to_string).filter(is_promised).collect();
    let path = folder.join(format!("{package}.txt"));
    if std::env::var_os("UPDATE_API").is_some() {
        std::fs::write(&path, found.join("\n") + "\n").unwrap();
    }
    let listed = std::fs::read_to_string(path).unwrap();
    let (found, listed): (BTreeSet<&str>, BTreeSet<&str>) =
        (found.iter().map(String::as_str).collect(), listed.lines().collect());
    assert!(
        listed.is_subset(&found),
        "these are gone, which breaks programs: {:#?}",
        listed.difference(&found).collect::<Vec<_>>()
    );
    assert!(
        found.is_subset(&listed),
        "run with UPDATE_API=1 to promise these: {:#?}",
        found.difference(&listed).collect::<Vec<_>>()
    );
}

#[test]
fn the_public_api_is_as_listed() {
    ["tickwire", "tickwire-load"].into_iter().for_each(check);
}
