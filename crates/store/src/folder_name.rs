//! Turns any name into the name of a folder. The paths of stored files depend on the result, so it must never change.

const MAX_PLAIN_NAME_BYTES: usize = 64;
const MAX_PREFIX_CHARS: usize = 32;
const HASH_DIGITS: usize = 32;

/// Returns `name` itself if it is short and plain. Any other name gets a hash, so two names never share a folder.
pub fn folder_name(name: &str) -> String {
    if name.len() <= MAX_PLAIN_NAME_BYTES && name.chars().all(is_plain) {
        return name.to_owned();
    }
    let prefix: String = name.chars().filter(|character| is_plain(*character)).take(MAX_PREFIX_CHARS).collect();
    let hash = blake3::hash(name.as_bytes()).to_hex();
    format!("{prefix}~{}", &hash[..HASH_DIGITS])
}

fn is_plain(character: char) -> bool {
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
    fn a_name_that_could_be_a_path_is_stripped_and_hashed() {
        assert_eq!(folder_name("../a/b"), format!("ab~{}", &blake3::hash(b"../a/b").to_hex()[..32]));
    }

    #[test]
    fn long_names_with_the_same_start_get_different_folders() {
        assert_ne!(folder_name(&"a".repeat(65)), folder_name(&"a".repeat(66)));
    }
}
