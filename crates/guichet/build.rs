//! Gives the linker the flags that the binary needs on each system.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

/// The main thread has this much stack on the other systems, and would have 1 MiB on Windows.
const STACK_BYTES: u32 = 8 << 20;
/// Each of Guichet's processes reads the table of relocations, which takes 2 MB unless it is packed.
const PACK_RELOCATIONS: &str = "-Wl,-z,pack-relative-relocs";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_CFG_WINDOWS").is_some() {
        let is_msvc = env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|toolchain| toolchain == "msvc");
        let flag = if is_msvc { "/STACK:" } else { "-Wl,--stack," };
        println!("cargo::rustc-link-arg-bins={flag}{STACK_BYTES}");
    }
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" && is_for_this_machine() {
        let out_dir = PathBuf::from(env::var("OUT_DIR")?);
        // Cargo keeps a path in this folder right when the clone is moved.
        let script = out_dir.join("code-layout.ld");
        fs::write(&script, include_str!("code-layout.ld"))?;
        for flag in [PACK_RELOCATIONS, &format!("-T{}", script.display())] {
            if is_supported(flag, &out_dir)? {
                println!("cargo::rustc-link-arg-bins={flag}");
            }
        }
    }
    Ok(())
}

/// A build that names its own linker, as that of the packages does, may be meant for an older system.
fn is_for_this_machine() -> bool {
    env::var_os("TARGET") == env::var_os("HOST") && env::var_os("RUSTC_LINKER").is_none()
}

/// Links an empty program with the flag, and runs it. Some linkers refuse a flag, and some make a program that this
/// system's C library cannot load.
fn is_supported(flag: &str, out_dir: &Path) -> Result<bool, Box<dyn Error>> {
    let source = out_dir.join("empty.rs");
    let program = out_dir.join("empty");
    fs::write(&source, "fn main() {}")?;
    let linked = Command::new(env::var("RUSTC")?)
        .args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'))
        .arg(format!("-Clink-arg={flag}"))
        .arg("-o")
        .args([&program, &source])
        .output()?;
    Ok(linked.status.success() && Command::new(program).output()?.status.success())
}
