//! Masks the passwords in URLs, wherever the URLs stand in a text.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

use super::patterns::mask_between_groups;

/// The text around a URL must be kept. So no match spans a line or a slash, and only the first pattern takes spaces,
/// quotes or angle brackets.
static PASSWORD_PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        // A text that is one web address is read as leniently as a browser reads it, unless it may have a port.
        r"\A( *(?i-u:https?):[/\\]*[^\s/\\?#:]*:)\d*[^\d\s/\\?#][^\n\r/\\?#]*(@[^\s/\\?#@]+(?:[/\\?#]\S*)? *)\z",
        // JSON may escape the slashes.
        r#"(:(?:\\*/){2}[^\s/\\?#:"<>]*:)[^\s/\\?#"<>]+(@)"#,
        // An address may stand in the query of another.
        r"(?i-u)(%3A%2F%2F(?:[\w.~+-]|%25[0-9a-f]{2})*%3A)(?:[\w.~+!*'()-]|%(?:2[1456789abc]|3[abd]))+(%40)",
        // PostgreSQL takes a password in the query, and so does a form that is sent by GET.
        r#"([?&](?i-u:(?:\w+(?:\[|%5B))?(?:sslpassword|password|passwd|passphrase)(?:\]|%5D)?)=)[^\s&#\\"'<>]+()"#,
    ]
    .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
});

/// Masks the password of each `scheme://user:password@host` in `text`, and the value of each `?password=`.
/// JSON stays valid JSON.
pub fn mask_url_passwords(text: &str) -> Cow<'_, str> {
    // Each pattern needs one of these characters.
    if text.contains(['@', '%', '=']) { mask_between_groups(text, &*PASSWORD_PATTERNS) } else { text.into() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use url::Url;

    use super::*;
    use crate::secret::redaction::MASK;

    #[test]
    fn a_password_is_masked_in_each_form_of_address() {
        let cases = [
            ("Opened http://zoe:pw@shop.example:8/a@b.", "Opened http://zoe:[masked]@shop.example:8/a@b."),
            ("redis://:pw@[::1] and ftp://a@b.c:p@w:1@d", "redis://:[masked]@[::1] and ftp://a@b.c:[masked]@d"),
            (r#"{"a":"https:\/\/zoe:pw@b","c":"d@e"}"#, r#"{"a":"https:\/\/zoe:[masked]@b","c":"d@e"}"#),
            ("HTTP:zoe:p \"w@shop.example/", "HTTP:zoe:[masked]@shop.example/"),
            ("/in?to=http%3A%2F%2Fzoe%3Ap%2540w%40b%2F", "/in?to=http%3A%2F%2Fzoe%3A[masked]%40b%2F"),
            ("postgres://db/a?user=zoe&password=pw&b=1", "postgres://db/a?user=zoe&password=[masked]&b=1"),
            ("/in?user%5BPassword%5D=pw#top", "/in?user%5BPassword%5D=[masked]#top"),
        ];
        for (given, masked) in cases {
            assert_eq!(mask_url_passwords(given), masked);
        }
    }

    #[test]
    fn what_only_looks_like_one_is_kept() {
        let texts = [
            "http://shop.example:8080/@zoe?to=a:b@c",
            "http://shop.example:8080 is run by zoe@shop.example",
            r#"["http://shop.example:8080","zoe@shop.example"]"#,
            "ssh://git@shop.example:22/a mailto:zoe@shop.example",
            "/in?forgot_password=1&password=",
            "http://a:\nrm work;@b",
        ];
        for text in texts {
            assert!(matches!(mask_url_passwords(text), Cow::Borrowed(_)), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_the_password_of_an_address_goes(
            before in "[^:?&%]{0,9}",
            user in ".{0,9}",
            password in ".{1,20}",
            after in "[^:?&%]{0,9}",
        ) {
            let mut url = Url::parse("https://shop.example:8443/a@b").unwrap();
            url.set_username(&user).unwrap();
            url.set_password(Some(&password)).unwrap();
            let masked = format!("{before} https://{}:{MASK}@shop.example:8443/a@b {after}", url.username());
            prop_assert_eq!(mask_url_passwords(&format!("{before} {url} {after}")).into_owned(), masked);
        }

        #[test]
        fn json_stays_json_and_masking_twice_changes_nothing(
            texts in prop::collection::vec(r#"(http://|\?password=|[a:@/\\" &\n]){0,12}"#, 0..4),
        ) {
            let json = serde_json::to_string(&texts).unwrap();
            let masked = mask_url_passwords(&json);
            prop_assert_eq!(serde_json::from_str::<Vec<String>>(&masked).unwrap().len(), texts.len());
            prop_assert_eq!(mask_url_passwords(&masked), &*masked);
        }
    }
}
