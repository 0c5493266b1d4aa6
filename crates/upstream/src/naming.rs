//! The names under which agents know an upstream's tools and prompts.

use std::collections::HashSet;

use guichet_core::{names::fold_tool_name, text::cut};

/// VS Code puts up to 18 characters before a name, and cuts it at 64.
const MAX_TOOL_NAME_LENGTH: usize = 46;

#[derive(Default)]
pub(crate) struct Names {
    /// Folded, since those tools answer to any spelling.
    reserved: HashSet<String>,
    taken: HashSet<String>,
}

impl Names {
    pub(crate) fn beside<'a>(reserved: impl Iterator<Item = &'a str>) -> Self {
        Self { reserved: reserved.map(fold_tool_name).collect(), taken: HashSet::new() }
    }

    /// A name that has to be altered ends in a hash of the whole, so that it is the same whatever else is listed.
    pub(crate) fn give(&mut self, server: &str, prefix: Option<&str>, own: &str) -> String {
        let usual = format!("{server}__{own}");
        let chosen = prefix.map_or_else(|| usual.clone(), |prefix| format!("{prefix}{own}"));
        let is_fit = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        let hashed = |name: &str, digits: usize| {
            let hash = blake3::hash(format!("{server}/{own}").as_bytes()).to_hex();
            format!(
                "{}_{}",
                cut(&name.replace(|c| !is_fit(c), "_"), MAX_TOOL_NAME_LENGTH - digits - 1),
                &hash[..digits]
            )
        };
        let fitted = |name: String| {
            if name.len() <= MAX_TOOL_NAME_LENGTH && name.chars().all(is_fit) { name } else { hashed(&name, 6) }
        };
        let is_free = |name: &String| !self.taken.contains(name) && !self.reserved.contains(&fold_tool_name(name));
        let free = [chosen, usual.clone()].into_iter().map(fitted).find(is_free);
        let name = free.unwrap_or_else(|| hashed(&usual, 20));
        self.taken.insert(name.clone());
        name
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_plain_name_is_kept_unless_it_is_taken() {
        let mut names = Names::beside(["get_text"].into_iter());
        let given =
            [("a", None, "search"), ("a", Some(""), "echo"), ("b", Some(""), "echo"), ("b", Some(""), "GetText")];
        let given = given.map(|(server, prefix, own)| names.give(server, prefix, own));
        assert_eq!(given, ["a__search", "echo", "b__echo", "b__GetText"]);
    }

    proptest! {
            #![proptest_config(crate::seeded())]

            #[test]
            fn names_fit_every_client_differ_and_do_not_depend_on_the_others(
                own in prop::collection::hash_set("(x{44})?[a_./ é]{1,3}", 1..30),
            ) {
    let mut names = Names::default();
    let fits = regex::Regex::new("^s__[A-Za-z0-9_-]{1,43}$").unwrap();
                let given = Vec::from_iter(own.iter().map(|own| names.give("s", None, own)));
                prop_assert_eq!(HashSet::<_>::from_iter(&given).len(), own.len());
                for (own, name) in own.iter().zip(given) {
                    prop_assert!(fits.is_match(&name), "{name}");
                    prop_assert_eq!(name, Names::default().give("s", None, own));
                }
            }
        }
}
