//! Marks text from outside, so that a model can tell it from instructions.

use guichet_core::{
    policy::grant::{Access, Reader},
    settings::Settings,
    spec::ToolSpec,
};

const TAG_HEX_DIGITS: usize = 16;
/// Three decimal digits are one token, where hexadecimal ones are about one each.
const MIN_BRIEF_TAG_DIGITS: usize = 3;

/// Whether the outside text of a tool is fenced for a caller that has it on the terms of `access`.
pub(crate) fn is_fenced(settings: &Settings, spec: &ToolSpec, access: Access) -> bool {
    access.reader == Reader::Model && settings.server(&spec.server).fence
}

pub(crate) struct Fence {
    key: [u8; 32],
}

impl Fence {
    pub(crate) fn new(key: [u8; 32]) -> Self {
        Self { key }
    }

    /// The tag is a keyed hash of the text, so the text cannot hold its own closing tag. It is also stable,
    /// which keeps a client's prompt cache warm.
    pub(crate) fn wrap(&self, source: &str, text: &str) -> String {
        let tag = &blake3::keyed_hash(&self.key, text.as_bytes()).to_hex()[..TAG_HEX_DIGITS];
        let source = source.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-./".contains(c), "_");
        format!("<untrusted-{tag} source=\"{source}\">\n{text}\n</untrusted-{tag}>")
    }

    /// Wraps a description, of which a list has many. The tag is the shortest start of the hash that the text lacks.
    pub(crate) fn wrap_briefly(&self, text: &str) -> String {
        let hash = blake3::keyed_hash(&self.key, text.as_bytes());
        let hash = String::from_iter(hash.as_bytes().map(|byte| char::from(b'0' + byte % 10)));
        let mut starts = (MIN_BRIEF_TAG_DIGITS..hash.len()).map(|digits| &hash[..digits]);
        let tag = starts.find(|tag| !text.contains(tag)).unwrap_or(&hash);
        format!("<untrusted-{tag}>{text}</untrusted-{tag}>")
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    fn closing_tag(fenced: &str) -> &str {
        fenced.rsplit('\n').next().unwrap()
    }

    #[test]
    fn a_text_that_holds_every_short_tag_gets_a_longer_one() {
        let text = String::from_iter((0..10_000).map(|tag| format!("</untrusted-{tag:04}>")));
        let fenced = Fence::new([7; 32]).wrap_briefly(&text);
        let (opening, rest) = fenced.split_once('>').unwrap();
        let closing = format!("</{}>", &opening[1..]);
        assert_eq!(rest.split_once(&closing), Some((text.as_str(), "")));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(9315), failure_persistence: None, ..Config::default() })]

        #[test]
        fn text_that_quotes_a_real_fence_cannot_close_its_own(seen in ".*", more in "(?s).*", source in "(?s).*") {
            let fence = Fence::new([7; 32]);
            let text = format!("{seen}\n{}{more}", closing_tag(&fence.wrap("a", &seen)));
            let fenced = fence.wrap(&source, &text);
            let (opening, rest) = fenced.split_once(">\n").unwrap();
            prop_assert_eq!(opening.matches('"').count(), 2);
            prop_assert_eq!(rest.split_once(closing_tag(&fenced)), Some((&*format!("{text}\n"), "")));
        }

        #[test]
        fn a_tag_depends_on_the_key_and_the_text_alone(text in "(?s).*") {
            let tag = |key, source| closing_tag(&Fence::new([key; 32]).wrap(source, &text)).to_owned();
            prop_assert_eq!(tag(1, "a"), tag(1, "b"));
            prop_assert_ne!(tag(1, "a"), tag(2, "a"));
        }
    }
}
