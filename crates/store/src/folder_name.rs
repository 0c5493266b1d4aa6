//! Turns any name into the name of a folder.

/// A folder's name for any name: the same where that is plain, and never that of another. Stored files depend on it.
pub fn folder_name(name: &str) -> String {
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    if name.len() <= 64 && name.chars().all(|c| is_plain(&c)) {
        name.to_owned()
    } else {
        format!(
            "{}~{}",
            String::from_iter(name.chars().filter(is_plain).take(32)),
            &blake3::hash(name.as_bytes()).to_hex()[..32]
        )
    }
}
