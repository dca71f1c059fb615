//! Has the linker fold identical functions and pack relocations in a release build. Each crate has its own copies of generic
//! code, and the image must stay under 60 MB.

use std::env;
use std::process::Command;

/// The first whose loader reads packed relocations.
const GLIBC_WITH_RELR: (u32, u32) = (2, 36);

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |name, value| env::var(name).is_ok_and(|found| found == value);
    // GNU ld lacks the option. rustup's toolchain links this target with lld, unless the user chooses a linker or flags.
    let uses_lld = is("TARGET", "x86_64-unknown-linux-gnu")
        && is("CARGO_ENCODED_RUSTFLAGS", "")
        && env::var_os("RUSTUP_TOOLCHAIN").is_some()
        && env::var_os("RUSTC_LINKER").is_none();
    if uses_lld && is("PROFILE", "release") {
        println!("cargo::rustc-link-arg-bins=-Wl,--icf=all");
        if glibc_version().is_some_and(|version| version >= GLIBC_WITH_RELR) {
            println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
        }
    }
}

fn glibc_version() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    let mut numbers = text.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
