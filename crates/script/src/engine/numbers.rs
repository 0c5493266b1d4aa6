//! Spares `engine/numbers.js` a look at each value of JSON that has no number which a float would change.

/// A float keeps every number that is written with fewer characters than this.
const MIN_LONG_LENGTH: usize = 16;
/// An exponent with this many digits may be outside a float's range.
const MIN_LONG_EXPONENT_DIGITS: usize = 3;

/// Digits within a string count too, which costs only time.
pub(super) fn may_hold_long_number(json: String) -> bool {
    let tokens = json.as_bytes().split(|byte| !matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'));
    let numbers = tokens.filter(|token| matches!(token, [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]));
    numbers.flat_map(str::from_utf8).any(is_long)
}

fn is_long(number: &str) -> bool {
    if let Some((digits, exponent)) = number.split_once(['e', 'E']) {
        let exponent = exponent.trim_start_matches(['+', '-']);
        return digits.len() >= MIN_LONG_LENGTH || exponent.len() >= MIN_LONG_EXPONENT_DIGITS;
    }
    if number.len() < MIN_LONG_LENGTH {
        return false;
    }
    !number.contains('.') || number.parse::<f64>().is_ok_and(|float| float.to_string() != number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_a_float_keeps_are_not_long() {
        assert!(!may_hold_long_number("[999999999999999, -1.5, 6.02e23, 0.30000000000000004]".to_owned()));
    }

    #[test]
    fn numbers_that_a_float_would_change_are_long() {
        for number in ["9007199254740993", "-0.12345678901234567890", "1e-999"] {
            assert!(may_hold_long_number(format!(r#"{{"id":{number}}}"#)), "{number}");
        }
    }
}
