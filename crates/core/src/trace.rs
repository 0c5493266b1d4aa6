//! A call's place in a distributed trace, as W3C's `traceparent` spells it.

use std::fmt;

pub const TRACEPARENT: &str = "traceparent";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trace {
    pub id: u128,
    pub span: u64,
    pub is_sampled: bool,
}

impl Trace {
    /// One that is not valid is no error: the call begins a trace of its own.
    pub fn read(text: &str) -> Option<Self> {
        let mut parts = text.trim().split('-');
        let mut number = |digits: usize| {
            let is_hex =
                |part: &&str| part.len() == digits && part.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
            u128::from_str_radix(parts.next().filter(is_hex)?, 16).ok()
        };
        let version = number(2)?;
        let id = number(32)?;
        let span = number(16)?;
        let flags = number(2)?;
        let is_valid = id != 0 && span != 0 && version != 0xff && (version != 0 || parts.next().is_none());
        is_valid.then_some(Self { id, span: span.try_into().ok()?, is_sampled: flags & 1 == 1 })
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-{:02x}", self.id, self.span, u8::from(self.is_sampled))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_traceparent_is_continued() {
        let id = "0123456789abcdef".repeat(2);
        let span = "00000000000000a1";
        let valid = format!("00-{id}-{span}-01");
        assert_eq!(Trace::read(&valid).unwrap().to_string(), valid);
        assert!(!Trace::read(&format!("01-{id}-{span}-02-more")).unwrap().is_sampled);
        let zeros = [valid.replace(&id, &"0".repeat(32)), valid.replace("a1", "00")];
        let others =
            [format!("{valid}-more"), format!("ff-{id}-{span}-01"), valid.to_uppercase(), valid.replace("-00", "-+0")];
        for text in zeros.into_iter().chain(others) {
            assert_eq!(Trace::read(&text), None, "{text}");
        }
    }
}
