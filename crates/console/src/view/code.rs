//! Shows arguments and scripts whole: highlighted, and with every hidden character written out.

use std::sync::LazyLock;

use guichet_core::text::is_hidden;
use maud::{Markup, html};
use regex::Regex;
use serde_json::{Map, Value};

/// `text` with its lines, and a mark for each character that would not be seen.
pub(crate) fn exact(text: &str) -> Markup {
    let is_marked = |character| is_hidden(character) && character != '\n';
    html! {
        @for piece in text.split_inclusive(is_marked) {
            @match piece.char_indices().next_back().filter(|(_, last)| is_marked(*last)) {
                None => (piece),
                Some((end, '\t')) => { (&piece[..end]) span.tab { "\t" } }
                Some((end, hidden)) => { (&piece[..end]) mark title="A hidden character" { (format!("U+{:04X}", u32::from(hidden))) } }
            }
        }
    }
}

/// Outside text in a box.
pub(crate) fn block(text: &str) -> Markup {
    html! { pre { code { (exact(text)) } } }
}

#[derive(Clone, Copy)]
enum Syntax {
    JavaScript,
    /// Python, shells and PowerShell, which look enough alike.
    Hashed,
}

const KEYWORDS: &str = "and|as|async|await|break|case|catch|class|const|continue|def|do|done|elif|else|except|false|False|\
    fi|finally|for|foreach|from|function|if|import|in|lambda|let|new|None|not|null|of|or|param|raise|return|switch|then|\
    throw|true|True|try|typeof|undefined|var|while|with|yield";
const CLASSES: [&str; 4] = ["comment", "string", "number", "keyword"];

impl Syntax {
    /// A piece ends with its line, so that one which is misread cannot colour the rest.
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

    fn of_argument(tool: &str, name: &str) -> Option<Self> {
        let is_hashed = ["run_python", "run_command", "run_powershell"].contains(&tool);
        ["script", "expression", "code", "command"].contains(&name).then_some(if is_hashed {
            Self::Hashed
        } else {
            Self::JavaScript
        })
    }
}

fn highlighted(text: &str, syntax: Syntax) -> Markup {
    let mut pieces = Vec::new();
    let mut done = 0;
    for found in syntax.pattern().captures_iter(text) {
        for (class, piece) in
            CLASSES.into_iter().zip(found.iter().skip(1)).filter_map(|(class, piece)| Some((class, piece?)))
        {
            pieces.push((&text[done..piece.start()], class, piece.as_str()));
            done = piece.end();
        }
    }
    html! { @for (before, class, piece) in pieces { (exact(before)) span class=(class) { (exact(piece)) } } (exact(&text[done..])) }
}

pub(crate) fn javascript(source: &str) -> Markup {
    html! { pre { code { (highlighted(source, Syntax::JavaScript)) } } }
}

pub(crate) fn arguments(tool: &str, all: &Map<String, Value>) -> Markup {
    html! {
        @if all.is_empty() { p.quiet { "No arguments." } } @else {
            dl.arguments { @for (name, value) in all { dt { (exact(name)) } dd { (argument(tool, name, value)) } } }
        }
    }
}

fn argument(tool: &str, name: &str, value: &Value) -> Markup {
    html! {
        @match (value, Syntax::of_argument(tool, name)) {
            (Value::String(text), Some(syntax)) => pre { code { (highlighted(text, syntax)) } },
            (Value::String(text), None) if text.contains('\n') => (block(text)),
            (Value::String(text), None) => code.quoted { (exact(text)) },
            (Value::Object(fields), _) if !fields.is_empty() => (arguments(tool, fields)),
            (Value::Array(items), _) if !items.is_empty() => ol { @for item in items { li { (argument(tool, name, item)) } } },
            (other, _) => code.number { (other) },
        }
    }
}

/// Text that should be JSON, as its fields if it is an object.
pub(crate) fn json(tool: &str, text: &str) -> Markup {
    serde_json::from_str(text).map_or_else(|_| block(text), |fields| arguments(tool, &fields))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// What a browser would show of our markup, with each mark read back.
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
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_script_is_shown_whole_and_as_text(text in "(if|12|<b>|&lt;|//|/\\*|\\*/|[ \"'`#\\\\\n\r\té\u{202e}\u{200b}\u{0}a-c]){0,40}") {
            for syntax in [Syntax::JavaScript, Syntax::Hashed] {
                let markup = highlighted(&text, syntax).into_string();
                prop_assert!(!markup.contains(['\u{202e}', '\u{200b}', '\r', '\0']), "{:?}", markup);
                prop_assert_eq!(&read(&markup), &text);
            }
        }
    }

    #[test]
    fn an_address_is_no_comment() {
        let markup = highlighted("go('http://a.example') // away", Syntax::JavaScript).into_string();
        assert_eq!(
            markup,
            "go(<span class=\"string\">'http://a.example'</span>) <span class=\"comment\">// away</span>"
        );
    }
}
