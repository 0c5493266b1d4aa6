//! Gives the linker the flags that the binary needs on each system.

use std::{env, process::Command};

/// The main thread has this much stack on the other systems, and would have 1 MiB on Windows.
const STACK_BYTES: u32 = 8 << 20;
/// An older glibc cannot load a binary whose relocations are packed.
const FIRST_GLIBC_WITH_RELR: (u32, u32) = (2, 36);
const LINKER_SCRIPT: &str = "code-layout.ld";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_CFG_WINDOWS").is_some() {
        let is_msvc = env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|toolchain| toolchain == "msvc");
        let flag = if is_msvc { "/STACK:" } else { "-Wl,--stack," };
        println!("cargo::rustc-link-arg-bins={flag}{STACK_BYTES}");
    }
    if !is_for_this_machine() {
        return;
    }
    // Each of Guichet's processes reads the table of relocations, which takes 2 MB unless it is packed.
    if glibc_version().is_some_and(|version| version >= FIRST_GLIBC_WITH_RELR) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    if takes_linker_script() {
        println!("cargo::rerun-if-changed={LINKER_SCRIPT}");
        println!("cargo::rustc-link-arg-bins=-T{}/{LINKER_SCRIPT}", env!("CARGO_MANIFEST_DIR"));
    }
}

/// A build that names its own linker, as that of the packages does, may be meant for an older system.
fn is_for_this_machine() -> bool {
    env::var_os("TARGET") == env::var_os("HOST") && env::var_os("RUSTC_LINKER").is_none()
}

/// Rust's usual linkers on Linux take the script. One that the user has chosen, such as mold, may not.
fn takes_linker_script() -> bool {
    let is_linux = env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux");
    is_linux && !env::var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("-fuse-ld"))
}

fn glibc_version() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let mut numbers = str::from_utf8(&output.stdout).ok()?.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
