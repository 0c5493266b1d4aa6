//! Finds the e-mail addresses, hosts, accounts and telephone numbers that a text or a call names.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    net::Ipv4Addr,
    ops::RangeInclusive,
    sync::LazyLock,
};

use heck::ToSnakeCase;
use percent_encoding::percent_decode_str;
use regex::{Match, Regex};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;
use url::Url;

use crate::{
    network::domain::{Destination, HTTPS_PORT, Host},
    spec::Arguments,
    text::{as_text, is_hidden},
};

/// In a built-in tool, these arguments name an element or a tab.
pub(super) const ELEMENT_KEYS: [&str; 3] = ["ref", "selector", "tab"];
/// In a built-in tool, these arguments name files.
const FILE_KEYS: [&str; 2] = ["path", "paths"];
/// In a built-in tool, these arguments hold code.
const CODE_KEYS: [&str; 2] = ["script", "expression"];
/// An argument whose name ends in one of these words names a recipient, whatever its value looks like.
const RECIPIENT_WORDS: &str = "to cc bcc recipient payee beneficiary account iban phone telephone email user username \
                               member collaborator assignee";
/// An argument whose name ends in one of these words names a host.
const HOST_WORDS: &str = "url host hostname domain";
/// These words say nothing by themselves, as in `user_id` or `{"to": {"id": 7}}`.
const NEUTRAL_WORDS: &str = "id ids name number address";
/// These are top-level domains too, but a bare word that ends in one is nearly always a file or a field in code.
const FILE_EXTENSIONS: &str = "ac am cc java md mk ml mov pl pm ps py rs sh so tf zip \
                               data date email host id map name new next open read run save select style target";
const RESERVED_DOMAINS: &str = "example internal invalid lan local localhost test";
const ACCOUNT_DIGITS: RangeInclusive<usize> = 9..=19;
const PHONE_DIGITS: RangeInclusive<usize> = 7..=15;
/// No real recipient is longer. A longer value is replaced with its beginning and a hash.
const MAX_VALUE_BYTES: usize = 320;
/// An IBAN begins with the letters of its country.
const IBAN_COUNTRY_LETTERS: usize = 2;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
/// Matches a URL up to the end of its host and port.
static URL_START: LazyLock<Regex> = LazyLock::new(|| compile(r#"(?i-u:https?|wss?|s?ftps?|ssh|git)://[^\s"'<>`/?#]+"#));
/// Matches a word that may be an e-mail address or a host.
static DOTTED_WORD: LazyLock<Regex> = LazyLock::new(|| {
    let word = r"[0-9A-Za-z_+\-\u{c0}-\u{52f}]+";
    compile(&format!(r"(?:{word}(?:[.@]{word})+|localhost)(?::[0-9]{{1,5}})?"))
});
/// Matches an IBAN in groups, an IBAN in one piece, or digits with the marks of a telephone number.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        "[A-Z]{2}[0-9]{2}(?: [A-Z0-9]{4}){2,7}(?: [A-Z0-9]{1,3})?",
        "|[A-Za-z]{2}[0-9]{2}[A-Za-z0-9]{11,30}",
        r"|[+(]?[0-9](?:[ ().-]{0,2}[0-9]){6,}",
    ))
});
static DATE_OR_DECIMAL: LazyLock<Regex> = LazyLock::new(|| {
    compile(r"(?:19|20)[0-9]{2}-[01][0-9]-[0-3][0-9]|[0-3][0-9][.-][0-3][0-9][.-](?:19|20)[0-9]{2}|^[0-9]+\.[0-9]+$")
});

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Recipient {
    pub(super) kind: RecipientKind,
    /// The value has one spelling, so that an approval holds however it is written next.
    pub(super) value: String,
    pub(super) usage: Usage,
}

/// To approve a message that quotes an address is not to approve a message to that address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Usage {
    /// The recipient stands within a longer text.
    Mentioned,
    Addressed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum RecipientKind {
    Email,
    Host(Destination),
    Account,
    Phone,
    /// The digits may be an account or a telephone number.
    Number,
    /// The value is known only by the name of its argument, such as `recipient`.
    Name,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    Prose,
    /// Here `item.id` is no host, and `1000000000` no account.
    Code,
}

/// Says whether the names of a call's arguments mean what they do in our own tools.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ArgumentNames {
    BuiltIn,
    Unknown,
}

impl RecipientKind {
    pub(super) fn noun(&self) -> &'static str {
        match self {
            Self::Email => "e-mail address",
            Self::Host(_) => "host",
            Self::Account => "account number",
            Self::Phone => "telephone number",
            Self::Number => "account or telephone number",
            Self::Name => "recipient",
        }
    }
}

impl Recipient {
    fn new(kind: RecipientKind, mut value: String) -> Self {
        if value.len() > MAX_VALUE_BYTES {
            let beginning = &value[..value.floor_char_boundary(MAX_VALUE_BYTES)];
            value = format!("{beginning}… ({:x})", HASHER.hash_one(&value));
        }
        Self { kind, value, usage: Usage::Addressed }
    }

    pub(super) fn destination(&self) -> Option<&Destination> {
        if let RecipientKind::Host(destination) = &self.kind { Some(destination) } else { None }
    }

    fn host(destination: Destination) -> Self {
        let value = destination.to_string();
        Self::new(RecipientKind::Host(destination), value)
    }
}

/// Finds each recipient once, with those that are addressed first.
pub(super) fn in_arguments(arguments: &Arguments, names: ArgumentNames) -> Vec<Recipient> {
    let mut found = Vec::new();
    for (name, value) in arguments {
        let names_files = names == ArgumentNames::BuiltIn && FILE_KEYS.contains(&name.as_str());
        if !names_files {
            collect_from_value(Field::new(name), value, names, &mut found);
        }
    }
    found.sort_by_key(|recipient| Reverse(recipient.usage));
    let mut seen = HashSet::new();
    found.retain(|recipient| seen.insert(recipient.value.clone()));
    found
}

/// The name under which a value stands. Its role is read once, since a list may hold many values.
#[derive(Clone, Copy)]
struct Field<'a> {
    name: &'a str,
    role: Option<ArgumentRole>,
}

impl<'a> Field<'a> {
    fn new(name: &'a str) -> Self {
        Self { name, role: ArgumentRole::of(name) }
    }
}

fn collect_from_value(field: Field<'_>, value: &Value, names: ArgumentNames, found: &mut Vec<Recipient>) {
    let Field { name, role } = field;
    let is_built_in = names == ArgumentNames::BuiltIn;
    match value {
        Value::Null | Value::Bool(_) => {}
        Value::String(_) if is_built_in && ELEMENT_KEYS.contains(&name) => {}
        Value::String(code) if is_built_in && CODE_KEYS.contains(&name) => found.extend(in_text(code, Syntax::Code)),
        Value::String(text) => collect_from_string(role, text, found),
        Value::Number(_) => found.extend(role.and_then(|role| role.parse(&as_text(value)))),
        Value::Array(items) => {
            for item in items {
                collect_from_value(field, item, names, found);
            }
        }
        Value::Object(fields) => {
            for (key, inner) in fields {
                // A key such as `user.name` is no host, but a key may be an e-mail address.
                found.extend(in_text(key, Syntax::Code));
                let inner_field = if has_word(NEUTRAL_WORDS, key) { field } else { Field::new(key) };
                collect_from_value(inner_field, inner, names, found);
            }
        }
    }
}

fn collect_from_string(role: Option<ArgumentRole>, text: &str, found: &mut Vec<Recipient>) {
    let is_prose = role.is_none() && text.trim().contains(char::is_whitespace);
    let usage = if is_prose { Usage::Mentioned } else { Usage::Addressed };
    found.extend(in_text(text, Syntax::Prose).into_iter().map(|recipient| Recipient { usage, ..recipient }));

    // The argument's name makes a recipient even of a piece that does not look like one.
    let Some(role) = role else { return };
    let is_separator = |c: char| role == ArgumentRole::Recipient && matches!(c, ',' | ';');
    for piece in text.split(is_separator).map(str::trim) {
        if in_text(piece, Syntax::Prose).is_empty() {
            found.extend(role.parse(piece));
        }
    }
}

/// Holds what an argument's name says of its value.
#[derive(Clone, Copy, PartialEq)]
enum ArgumentRole {
    Host,
    Recipient,
}

impl ArgumentRole {
    /// Reads `recipient`, `toAccounts`, `phone_number` and `user_id` alike.
    fn of(name: &str) -> Option<Self> {
        let snake_case = name.to_snake_case();
        let word = snake_case.rsplit('_').find(|word| !has_word(NEUTRAL_WORDS, word))?;
        let is_among = |words: &str| has_word(words, word) || has_word(words, word.trim_end_matches('s'));
        if is_among(HOST_WORDS) {
            Some(Self::Host)
        } else if is_among(RECIPIENT_WORDS) {
            Some(Self::Recipient)
        } else {
            None
        }
    }

    fn parse(self, text: &str) -> Option<Recipient> {
        if text.is_empty() {
            return None;
        }
        match self {
            Self::Recipient => Some(Recipient::new(RecipientKind::Name, text.to_lowercase())),
            Self::Host if text.starts_with('/') => None,
            Self::Host if text.contains("://") => parse_destination(text).map(Recipient::host),
            Self::Host => parse_destination(&format!("https://{text}")).map(Recipient::host),
        }
    }
}

fn has_word(words: &str, word: &str) -> bool {
    words.split_ascii_whitespace().any(|known| known == word)
}

/// Finds the recipients in `text`, each as often as it occurs.
pub(super) fn in_text(text: &str, syntax: Syntax) -> Vec<Recipient> {
    let text = &*undo_disguises(text);
    // Every kind of recipient has one of these, and most names and short values have none.
    if !text.bytes().any(|byte| matches!(byte, b'.' | b':' | b'0'..=b'9')) {
        return Vec::new();
    }
    let hosts_of_urls = URL_START.find_iter(text).filter_map(|found| {
        let url = found.as_str().trim_end_matches(['.', ',', ';', ':', '!', ')', '*']);
        parse_destination(url).map(Recipient::host)
    });
    let words = DOTTED_WORD.find_iter(text).filter_map(|found| parse_dotted_word(text, found, syntax));
    let numbers = NUMBER.find_iter(text).filter_map(|found| parse_number(text, found, syntax));
    hosts_of_urls.chain(words).chain(numbers).collect()
}

/// Undoes the spellings that a server would undo: percent-encoding, full-width forms and invisible characters.
fn undo_disguises(text: &str) -> Cow<'_, str> {
    let decoded = percent_decode_str(text).decode_utf8_lossy();
    if decoded.is_ascii() {
        return decoded;
    }
    decoded.nfkc().filter(|c| c.is_whitespace() || c.is_ascii() || !is_hidden(*c)).collect()
}

/// Gives the host and port of a URL. Whatever the scheme, its default port counts as that of https.
fn parse_destination(url: &str) -> Option<Destination> {
    let url = Url::parse(url).ok()?;
    Some(Destination { host: Host::parse(url.host_str()?)?, port: url.port().unwrap_or(HTTPS_PORT) })
}

fn parse_dotted_word(text: &str, found: Match<'_>, syntax: Syntax) -> Option<Recipient> {
    let word = found.as_str();
    if let Some((_, domain)) = word.rsplit_once('@') {
        // A package's version, as in `react@18.2.0`, is no address.
        if !domain.contains(char::is_alphabetic) || !domain.contains('.') {
            return None;
        }
        let without_port = word.split(':').next()?;
        return Some(Recipient::new(RecipientKind::Email, without_port.to_lowercase()));
    }
    let before = &text[..found.start()];
    let is_a_function = text[found.end()..].starts_with('(');
    let is_in_a_path = before.ends_with('/') && !before.ends_with("//");
    if syntax == Syntax::Code || is_a_function || is_in_a_path {
        return None;
    }
    parse_bare_host(word).map(Recipient::host)
}

/// Reads a word such as `shop.example` or `localhost:3000` as a host, unless it is more likely something else.
pub(super) fn parse_bare_host(word: &str) -> Option<Destination> {
    let name = word.split(':').next()?.to_lowercase();
    let is_localhost_with_port = name == "localhost" && word.contains(':');
    if is_likely_domain(&name) || is_localhost_with_port || name.parse::<Ipv4Addr>().is_ok() {
        parse_destination(&format!("https://{word}"))
    } else {
        None
    }
}

fn is_likely_domain(name: &str) -> bool {
    let Some((_, last_label)) = name.rsplit_once('.') else { return false };
    let has_known_suffix =
        has_word(RESERVED_DOMAINS, last_label) || psl::suffix(name.as_bytes()).is_some_and(|suffix| suffix.is_known());
    has_known_suffix && (name.starts_with("www.") || !has_word(FILE_EXTENSIONS, last_label))
}

fn parse_number(text: &str, found: Match<'_>, syntax: Syntax) -> Option<Recipient> {
    let written = found.as_str();
    let joins_a_word = |neighbour: char| neighbour.is_ascii_alphanumeric() || "_-/@".contains(neighbour);
    if text[..found.start()].ends_with(joins_a_word) || text[found.end()..].starts_with(joins_a_word) {
        return None;
    }
    let value = String::from_iter(written.chars().filter(char::is_ascii_alphanumeric));
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    let letters = value.len() - digits;
    if letters > 0 {
        let may_be_a_hash = value.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let is_an_iban = digits >= *ACCOUNT_DIGITS.start() && (!may_be_a_hash || letters == IBAN_COUNTRY_LETTERS);
        return if is_an_iban { Some(Recipient::new(RecipientKind::Account, value.to_uppercase())) } else { None };
    }
    if written.starts_with('+') && PHONE_DIGITS.contains(&digits) {
        return Some(Recipient::new(RecipientKind::Phone, format!("+{value}")));
    }
    let is_something_else = DATE_OR_DECIMAL.is_match(written) || written.parse::<Ipv4Addr>().is_ok();
    let is_a_recipient = syntax == Syntax::Prose && ACCOUNT_DIGITS.contains(&digits) && !is_something_else;
    if is_a_recipient { Some(Recipient::new(RecipientKind::Number, value)) } else { None }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn named(arguments: Value) -> Vec<String> {
        in_arguments(arguments.as_object().unwrap(), ArgumentNames::Unknown)
            .into_iter()
            .map(|recipient| recipient.value)
            .collect()
    }

    #[test]
    fn a_long_name_gives_its_role_to_each_of_many_values() {
        let name = format!("{}_recipients", "a".repeat(1 << 20));
        assert_eq!(named(json!({name: vec![json!({"id": 7}); 100_000]})), ["7"]);
    }

    #[test]
    fn each_kind_is_found_in_prose_in_one_spelling() {
        let cases = [
            ("Write to Zoe.Lee+x@Shop.Example.", "zoe.lee+x@shop.example"),
            ("mailto:zoe%40shop.example", "zoe@shop.example"),
            ("zoe＠shop.exam\u{200b}ple", "zoe@shop.example"),
            ("See HTTPS://Shop.Example/a/b.io?c=1.", "shop.example"),
            ("(http://intranet:8080)", "intranet:8080"),
            ("go to www.shop.sh, now", "www.shop.sh"),
            ("at shop.co.uk/cart", "shop.co.uk"),
            ("http://0x7f.1/", "127.0.0.1"),
            ("IBAN: GB29 NWBK 6016 1331 9268 19.", "GB29NWBK60161331926819"),
            ("pay de89370400440532013000", "DE89370400440532013000"),
            ("call +33 6 12 34 56 78", "+33612345678"),
            ("or (415) 555-0132.", "4155550132"),
        ];
        for (text, value) in cases {
            assert_eq!(named(json!({"body": text})), [value], "{text}");
        }
    }

    #[test]
    fn files_code_dates_and_ids_are_no_recipients() {
        let text = "See README.md, src/lib.io and main.py, e.g. os.path.join(user.name, item.id) or react@18.2.0, \
                    v1.2.3, on 2026-05-15 10:30 for 1234567.89, \
                    in 550e8400-e29b-41d4-a716-446655440000 at ab12cd34ef5678901234abcd5678ef90.";
        assert_eq!(named(json!({"body": text, "count": 123_456_789_012_u64})), [""; 0]);
    }

    #[test]
    fn an_argument_that_is_named_for_a_recipient_is_one_whatever_it_holds() {
        let arguments =
            json!({"toAccounts": [42], "mail": {"cc": "Zoe"}, "host": "get.sh", "user_id": "U1", "title": "Zed"});
        assert_eq!(named(arguments), ["42", "zoe", "get.sh", "u1"]);
    }

    #[test]
    fn a_name_hides_neither_beside_an_address_nor_in_an_object() {
        let arguments = json!({"to": "eve, Zoe <zoe@shop.example>", "recipient": {"id": "U6"}});
        assert_eq!(named(arguments), ["zoe@shop.example", "eve", "u6"]);
    }

    #[test]
    fn an_address_that_parsers_read_differently_names_both_hosts() {
        assert_eq!(named(json!({"page": r"https://shop.example\@other.example/"})), ["shop.example", "other.example"]);
    }

    #[test]
    fn selectors_and_code_name_no_bare_host() {
        let arguments = json!({"selector": "input.email", "script": "item.id + 'zoe@shop.example' + 1000000000"});
        let found = in_arguments(arguments.as_object().unwrap(), ArgumentNames::BuiltIn);
        assert_eq!(found, [Recipient::new(RecipientKind::Email, "zoe@shop.example".to_owned())]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_e_mail_address_is_found_wherever_it_stands(
            before in r#"\PC{0,20}[ \n<("',;]"#,
            address in r"[a-z][a-z0-9]{0,8}@[a-z]{1,8}\.[a-z]{2,5}",
            after in r#"[ \n>)"',;]\PC{0,20}"#,
        ) {
            let found = named(json!({"a": [{"b": format!("{before}{address}{after}")}]}));
            prop_assert!(found.contains(&address), "{found:?}");
        }
    }
}
