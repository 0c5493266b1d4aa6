//! Shows arguments and scripts whole: highlighted, and with every hidden character written out.

use std::sync::LazyLock;

use guichet_core::text::is_hidden;
use maud::{Markup, html};
use regex::Regex;
use serde_json::{Map, Value};

/// Shows `text` with its lines, and with a mark for each character that would not be seen.
pub(crate) fn verbatim(text: &str) -> Markup {
    let is_marked = |character| is_hidden(character) && character != '\n';
    html! {
        @for piece in text.split_inclusive(is_marked) {
            @match piece.char_indices().next_back().filter(|(_, last)| is_marked(*last)) {
                None => (piece),
                Some((end, '\t')) => { (&piece[..end]) span.tab { "\t" } }
                Some((end, hidden)) => {
                    (&piece[..end])
                    mark title="A hidden character" { (format!("U+{:04X}", u32::from(hidden))) }
                }
            }
        }
    }
}

/// Shows outside text in a box.
pub(crate) fn text_block(text: &str) -> Markup {
    html! { pre { code { (verbatim(text)) } } }
}

#[derive(Clone, Copy)]
enum Syntax {
    JavaScript,
    /// Python, shells and PowerShell look enough alike to share this.
    HashComments,
}

const KEYWORDS: &str = "and|as|async|await|break|case|catch|class|const|continue|def|do|done|elif|else|except|false|\
    False|fi|finally|for|foreach|from|function|if|import|in|lambda|let|new|None|not|null|of|or|param|raise|return|\
    switch|then|throw|true|True|try|typeof|undefined|var|while|with|yield";
/// Gives the CSS class for each group of a syntax's pattern, in order.
const TOKEN_CLASSES: [&str; 4] = ["comment", "string", "number", "keyword"];

impl Syntax {
    /// A token ends with its line, so that one which is misread cannot colour the rest.
    fn pattern(self) -> &'static Regex {
        static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            [r"//.*|/\*.*?\*/", "#.*"].map(|comment| {
                let string = ['"', '\'', '`'].map(|quote| format!(r"{quote}(?:[^{quote}\\\n]|\\.)*{quote}")).join("|");
                let words = format!(r"(?-u:\b)(?:([0-9][0-9._]*)|({KEYWORDS}))(?-u:\b)");
                Regex::new(&format!(r"(?m)(?:^|[ \t])({comment})|({string})|{words}")).expect("a valid pattern")
            })
        });
        &PATTERNS[self as usize]
    }

    /// Returns the syntax of an argument that holds code.
    fn of_argument(tool: &str, name: &str) -> Option<Self> {
        if !["script", "expression", "code", "command"].contains(&name) {
            return None;
        }
        match tool {
            "run_python" | "run_command" | "run_powershell" => Some(Self::HashComments),
            _ => Some(Self::JavaScript),
        }
    }
}

fn highlight(text: &str, syntax: Syntax) -> Markup {
    let mut pieces = Vec::new();
    let mut end = 0;
    for captures in syntax.pattern().captures_iter(text) {
        for (class, token) in TOKEN_CLASSES.into_iter().zip(captures.iter().skip(1)) {
            let Some(token) = token else { continue };
            let before = &text[end..token.start()];
            pieces.push(html! { (verbatim(before)) span class=(class) { (verbatim(token.as_str())) } });
            end = token.end();
        }
    }
    html! { @for piece in pieces { (piece) } (verbatim(&text[end..])) }
}

pub(crate) fn javascript_block(source: &str) -> Markup {
    html! { pre { code { (highlight(source, Syntax::JavaScript)) } } }
}

pub(crate) fn argument_list(tool: &str, arguments: &Map<String, Value>) -> Markup {
    html! {
        @if arguments.is_empty() { p.quiet { "No arguments." } } @else {
            dl.arguments {
                @for (name, value) in arguments { dt { (verbatim(name)) } dd { (argument_value(tool, name, value)) } }
            }
        }
    }
}

fn argument_value(tool: &str, name: &str, value: &Value) -> Markup {
    html! {
        @match (value, Syntax::of_argument(tool, name)) {
            (Value::String(text), Some(syntax)) => pre { code { (highlight(text, syntax)) } },
            (Value::String(text), None) if text.contains('\n') => (text_block(text)),
            (Value::String(text), None) => code.quoted { (verbatim(text)) },
            (Value::Object(fields), _) if !fields.is_empty() => (argument_list(tool, fields)),
            (Value::Array(items), _) if !items.is_empty() => ol {
                @for item in items { li { (argument_value(tool, name, item)) } }
            },
            (other, _) => code.number { (other) },
        }
    }
}

/// Shows a JSON object as its fields, and any other text as it is.
pub(crate) fn json_fields(tool: &str, text: &str) -> Markup {
    serde_json::from_str(text).map_or_else(|_| text_block(text), |fields| argument_list(tool, &fields))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// Returns what a browser would show of our markup, with each mark read back.
    fn read(markup: &str) -> String {
        let mark = Regex::new("<mark[^>]*>U\\+(\\w+)</mark>").unwrap();
        let tag = Regex::new("</?span[^>]*>").unwrap();
        let character = |found: &regex::Captures<'_>| {
            char::from_u32(u32::from_str_radix(&found[1], 16).unwrap()).unwrap().to_string()
        };
        let text = tag.replace_all(&mark.replace_all(markup, character), "").into_owned();
        assert!(!text.contains(['<', '>']), "{markup}");
        text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_script_is_shown_whole_and_as_text(
            text in "(if|12|<b>|&lt;|//|/\\*|\\*/|[ \"'`#\\\\\n\r\té\u{202e}\u{200b}\u{0}a-c]){0,40}",
        ) {
            for syntax in [Syntax::JavaScript, Syntax::HashComments] {
                let markup = highlight(&text, syntax).into_string();
                prop_assert!(!markup.contains(['\u{202e}', '\u{200b}', '\r', '\0']), "{:?}", markup);
                prop_assert_eq!(&read(&markup), &text);
            }
        }
    }

    #[test]
    fn an_address_is_no_comment() {
        let markup = highlight("go('http://a.example') // away", Syntax::JavaScript).into_string();
        assert_eq!(
            markup,
            "go(<span class=\"string\">'http://a.example'</span>) <span class=\"comment\">// away</span>"
        );
    }
}
