//! Names the shared library by the version of its ABI, so that programs find it by that name and not by its path.

use std::path::Path;

/// Releases only add to the ABI. One that broke it would raise this number.
const SONAME: &str = "libtickwire.so.0";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{SONAME}");
        if let Some(out) = std::env::var_os("OUT_DIR") {
            link_beside_library(Path::new(&out));
        }
    }
}

/// A program that is linked against cargo's own output looks for the soname there too.
fn link_beside_library(out: &Path) {
    #[cfg(unix)]
    if let Some(profile) = out.ancestors().nth(3) {
        // It fails if an earlier build has made it.
        let _ = std::os::unix::fs::symlink("libtickwire.so", profile.join(SONAME));
    }
}
