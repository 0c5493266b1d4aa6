//! Turns any name into the name of a folder. The paths of stored files depend on the result, so it must never change.

use guichet_core::path::portable_name;

const MAX_PLAIN_NAME_BYTES: usize = 64;
const MAX_FOLDER_NAME_BYTES: usize = 255;
const MAX_PREFIX_CHARS: usize = 32;
const HASH_DIGITS: usize = 32;

/// Returns the portable spelling of a short and plain name. Any other name gets a hash, so two names never share a folder.
pub fn folder_name(name: &str) -> String {
    if name.len() <= MAX_PLAIN_NAME_BYTES && name.chars().all(is_plain) {
        return portable_name::escape(name);
    }
    let prefix: String = name.chars().filter(|character| is_plain(*character)).take(MAX_PREFIX_CHARS).collect();
    let hash = blake3::hash(name.as_bytes()).to_hex();
    format!("{prefix}~{}", &hash[..HASH_DIGITS])
}

/// Joins the names of folders with `@`. Two long names in capitals would be too long for a disk, so they get a hash.
pub(crate) fn join_folder_names(names: impl Iterator<Item = String>) -> String {
    let joined = Vec::from_iter(names).join("@");
    if joined.len() > MAX_FOLDER_NAME_BYTES { folder_name(&joined) } else { joined }
}

pub(crate) fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '-' | '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_name_is_its_own_folder() {
        assert_eq!(folder_name("my-project_2"), "my-project_2");
    }

    #[test]
    fn names_that_differ_in_case_or_name_a_device_get_folders_of_their_own() {
        assert_eq!(["a", "A", "nul"].map(folder_name), ["a", "^a", "%6e;ul"]);
    }

    #[test]
    fn a_name_that_could_be_a_path_is_stripped_and_hashed() {
        assert_eq!(folder_name("../a/b"), format!("ab~{}", &blake3::hash(b"../a/b").to_hex()[..32]));
    }

    #[test]
    fn the_longest_conversation_and_user_fit_in_one_name() {
        let join = |names: [String; 2]| join_folder_names(names.iter().map(|name| folder_name(name)));
        assert_eq!(join(["a".into(), "B".into()]), "a@^b");
        assert_eq!(join(["A".repeat(64), "B".repeat(64)]).len(), MAX_PREFIX_CHARS + 1 + HASH_DIGITS);
    }

    #[test]
    fn long_names_with_the_same_start_get_different_folders() {
        assert_ne!(folder_name(&"a".repeat(65)), folder_name(&"a".repeat(66)));
    }
}
