//! Chooses the names under which agents know an upstream's tools and prompts.

use std::collections::HashSet;

use guichet_core::{names::fold_tool_name, text::cut};

/// VS Code puts up to 18 characters before a name, and cuts it at 64.
const MAX_TOOL_NAME_LENGTH: usize = 46;
const SHORT_HASH_DIGITS: usize = 6;
const LONG_HASH_DIGITS: usize = 20;

#[derive(Default)]
pub(super) struct NameAllocator {
    /// These names are folded, since their tools answer to any spelling.
    reserved: HashSet<String>,
    taken: HashSet<String>,
}

impl NameAllocator {
    pub(super) fn reserving<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        Self { reserved: names.map(fold_tool_name).collect(), taken: HashSet::new() }
    }

    /// A name that has to be altered ends in a hash of the whole, so that it is the same whatever else is listed.
    pub(super) fn allocate(&mut self, server: &str, prefix: Option<&str>, upstream_name: &str) -> String {
        let qualified = format!("{server}__{upstream_name}");
        let preferred = match prefix {
            Some(prefix) => format!("{prefix}{upstream_name}"),
            None => qualified.clone(),
        };
        let identity = format!("{server}/{upstream_name}");
        let mut candidates = [&preferred, &qualified].into_iter().map(|name| make_portable(name, &identity));
        let free = candidates.find(|name| self.is_free(name));
        let name = free.unwrap_or_else(|| with_hash(&qualified, &identity, LONG_HASH_DIGITS));
        self.taken.insert(name.clone());
        name
    }

    fn is_free(&self, name: &str) -> bool {
        !self.taken.contains(name) && !self.reserved.contains(&fold_tool_name(name))
    }
}

fn is_portable(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// Alters a name only if some client would not take it.
fn make_portable(name: &str, identity: &str) -> String {
    if name.len() <= MAX_TOOL_NAME_LENGTH && name.chars().all(is_portable) {
        name.to_owned()
    } else {
        with_hash(name, identity, SHORT_HASH_DIGITS)
    }
}

fn with_hash(name: &str, identity: &str, digits: usize) -> String {
    let stem = name.replace(|character| !is_portable(character), "_");
    let hash = blake3::hash(identity.as_bytes()).to_hex();
    format!("{}_{}", cut(&stem, MAX_TOOL_NAME_LENGTH - digits - 1), &hash[..digits])
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_plain_name_is_kept_unless_it_is_taken() {
        let mut names = NameAllocator::reserving(["get_text"].into_iter());
        assert_eq!(names.allocate("a", None, "search"), "a__search");
        assert_eq!(names.allocate("a", Some(""), "echo"), "echo");
        assert_eq!(names.allocate("b", Some(""), "echo"), "b__echo");
        assert_eq!(names.allocate("b", Some(""), "GetText"), "b__GetText");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(9315),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn names_fit_every_client_differ_and_do_not_depend_on_the_others(
            upstream_names in prop::collection::hash_set("(x{44})?[a_./ é]{1,3}", 1..30),
        ) {
            let mut allocator = NameAllocator::default();
            let portable = regex::Regex::new("^s__[A-Za-z0-9_-]{1,43}$").unwrap();
            let names = Vec::from_iter(upstream_names.iter().map(|name| allocator.allocate("s", None, name)));
            prop_assert_eq!(HashSet::<_>::from_iter(&names).len(), upstream_names.len());
            for (upstream_name, name) in upstream_names.iter().zip(names) {
                prop_assert!(portable.is_match(&name), "{name}");
                prop_assert_eq!(name, NameAllocator::default().allocate("s", None, upstream_name));
            }
        }
    }
}
