//! Reads and writes a call's place in a distributed trace, in the format of W3C's `traceparent`.

use std::fmt;

pub const TRACEPARENT: &str = "traceparent";

const INVALID_VERSION: u128 = 0xff;
const SAMPLED_FLAG: u128 = 1;

/// One span of one trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trace {
    pub id: u128,
    pub span: u64,
    pub is_sampled: bool,
}

impl Trace {
    /// Parses a `traceparent`. An invalid one is no error, since the call then begins a trace of its own.
    pub fn read(text: &str) -> Option<Self> {
        let mut fields = text.trim().split('-');
        let version = parse_lower_hex(fields.next()?, 2)?;
        let id = parse_lower_hex(fields.next()?, 32)?;
        let span = parse_lower_hex(fields.next()?, 16)?;
        let flags = parse_lower_hex(fields.next()?, 2)?;
        // Only a later version may add fields.
        let has_stray_fields = version == 0 && fields.next().is_some();
        if id == 0 || span == 0 || version == INVALID_VERSION || has_stray_fields {
            return None;
        }
        Some(Self { id, span: span.try_into().ok()?, is_sampled: flags & SAMPLED_FLAG != 0 })
    }
}

fn parse_lower_hex(field: &str, digits: usize) -> Option<u128> {
    if field.len() != digits || !field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')) {
        return None;
    }
    u128::from_str_radix(field, 16).ok()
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
