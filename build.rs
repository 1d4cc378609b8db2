//! Names each build by its source, so that a command and a daemon can tell whether they are the same program; and
//! sets how it is linked.

use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    io,
    path::Path,
    process::Command,
};

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    hash_tree(Path::new("src"), &mut hasher)?;
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=BUILD_ID={}+{:016x}", env!("CARGO_PKG_VERSION"), hasher.finish());
    if loader_reads_packed_relocations() {
        // Unpacked, they are a megabyte that every process reads as it starts.
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    Ok(())
}

/// Whether the binary is for this machine, and that has glibc 2.36 or later.
fn loader_reads_packed_relocations() -> bool {
    let minor_version = || {
        let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
        String::from_utf8(output.stdout).ok()?.trim().strip_prefix("glibc 2.")?.parse::<u32>().ok()
    };
    env::var("HOST") == env::var("TARGET") && minor_version() >= Some(36)
}

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        fs::read(path)?.hash(hasher);
        return Ok(());
    }
    let mut children = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    children.sort();
    children.iter().try_for_each(|child| hash_tree(child, hasher))
}
