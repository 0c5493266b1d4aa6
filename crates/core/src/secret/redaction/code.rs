//! Masks the credentials that code spells out. Its audit row is written before it runs, so they are not known yet.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use regex::Regex;

use super::patterns::mask_between_groups;

/// Like whitespace, these characters let a shell or a script end one statement and begin another.
const SYNTAX: &str = r#";|&`$(){}<>"'"#;

/// What these patterns mask is always one word or the inside of one string literal, so it hides no statement.
static CREDENTIAL_PATTERNS: LazyLock<[Regex; 7]> = LazyLock::new(|| {
    let header = r"(?i-u:authorization|cookie|api-?key|x-[a-z-]{0,30}(?:key|token))";
    let scheme = r"(?i-u:bearer|basic|token) +";
    let token = r"[A-Za-z0-9_.~+/=%:-]{4,}(?:; ?[A-Za-z0-9_.~+/=%:-]+)*";
    let quote = r#"["'`]"#;
    [
        // This finds `https://zoe:abc@shop.example` and `?password=abc`.
        format!(r"(://[^\s/\\?#:{SYNTAX}]*:)[^\s/\\?#{SYNTAX}]+(@)"),
        format!(r"([?&](?i-u:(?:ssl)?pass(?:word|wd|phrase))=)[^\s\\#{SYNTAX}]+()"),
        // This finds `{Authorization: "Bearer abc"}` and `headers["X-Key"] = "abc"`.
        format!(r"({header}{quote}?\]? *[:=] *{quote}(?:{scheme})?){token}({quote})"),
        // This finds `setRequestHeader("Authorization", "Bearer abc")`.
        format!(r"({header}{quote}, *{quote}{scheme}){token}({quote})"),
        // This finds `curl -H "Authorization: Bearer abc"`.
        format!(r"({quote}{header}: *(?:{scheme})?){token}({quote})"),
        // This finds `password: "abc"` and `typeText("#password", "abc")`.
        r#"((?i-u:pass(?:word|wd|phrase))["'\]]{0,3} *[:=,] *["'])[^\s"'`$;]{4,}(["'])"#.to_owned(),
        format!(r#"(setSecret\( *{quote}[A-Za-z0-9_.-]+{quote}, *["'])[^\s"'`;]{{4,}}(["'])"#),
    ]
    .map(|pattern| Regex::new(&pattern).expect("a valid pattern"))
});

pub fn mask_credentials_in_code(code: &str) -> Cow<'_, str> {
    mask_between_groups(code, &*CREDENTIAL_PATTERNS)
}

/// Whether `range` of `code` is one word, or fills a string literal.
pub(super) fn is_one_operand(code: &str, range: Range<usize>) -> bool {
    let before = &code[..range.start];
    let after = &code[range.end..];
    let operand = &code[range];
    let is_one_word = !operand.contains(|c: char| c.is_whitespace() || SYNTAX.contains(c));
    let fills_literal =
        |quote: char| before.ends_with(quote) && after.starts_with(quote) && !operand.contains([quote, '\n']);
    is_one_word || ['"', '\'', '`'].into_iter().any(fills_literal)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::secret::redaction::{MASK, Redactions};

    const FORMS: [&str; 10] = [
        "curl 'https://shop.example/in?password=VALUE&next=1'",
        "g.http.get(url, {headers: {Authorization: 'Bearer VALUE'}})",
        r#"headers = {"X-Api-Key": "VALUE"}"#,
        r#"headers["cookie"] = "VALUE; theme=VALUE""#,
        r#"request.setRequestHeader("Authorization", "Basic VALUE")"#,
        r#"curl -H "Authorization: token VALUE" "$url""#,
        r##"await g.dom.typeText("#password", "VALUE")"##,
        r#"await g.dom.typeText("input[type=password]", "VALUE")"#,
        "$password = 'VALUE'",
        "g.secrets.setSecret('KEY', 'VALUE')",
    ];

    #[test]
    fn code_that_only_speaks_of_credentials_stays_as_it_is() {
        let cases = [
            r#"{Authorization: "Bearer " + key}"#,
            r#"{headerName: "Authorization", secretName: "API_KEY", valuePrefix: "Bearer "}"#,
            r#"curl -H "Authorization: Bearer $TOKEN""#,
            r#"password="$(rm -r work)""#,
            "# password: '\nrm -r work\n'",
            "echo a://b:;rm${IFS}work;@c",
            "echo ?password=;rm${IFS}work",
        ];
        for code in cases {
            assert_eq!(mask_credentials_in_code(code), code);
        }
    }

    #[test]
    fn the_password_of_an_address_is_masked() {
        assert_eq!(mask_credentials_in_code("psql postgres://zoe:p@w1@db/a"), "psql postgres://zoe:[masked]@db/a");
    }

    #[test]
    fn a_known_value_takes_no_statement_with_it() {
        let redactions = Redactions::from_iter(["rm -r work", "'; ls; '", "hunter2", "p&ss word"]);
        let mut code = "rm -r work; echo ''; ls; ''; login -phunter2 'p&ss word'".to_owned();
        redactions.apply_to_code(&mut code);
        assert_eq!(code, "rm -r work; echo ''; ls; ''; login -p[masked] '[masked]'");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_credential_is_masked_and_the_code_around_it_is_kept(
            form in prop::sample::select(&FORMS[..]),
            value in "[A-Z][A-Za-z0-9_./+-]{11,40}",
        ) {
            let code = format!("before()\n{}\nafter()", form.replace("VALUE", &value));
            let masked = form.replace("VALUE; theme=VALUE", MASK).replace("VALUE", MASK);
            let expected = format!("before()\n{masked}\nafter()");
            prop_assert_eq!(mask_credentials_in_code(&code), expected);
        }
    }
}
