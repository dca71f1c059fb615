//! Has the linker fold identical functions in a release build. Each crate has its own copies of generic code, and the image
//! must stay under 60 MB.

use std::env;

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
    }
}
