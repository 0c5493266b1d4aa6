//! Makes the one-time codes of RFC 6238 from the `otpauth://` address that an authenticator app is given.

use std::{collections::HashMap, num::NonZeroU64};

use data_encoding::BASE32_NOPAD;
use guichet_core::{
    error::{ToolError, ToolResult},
    secret::Secret,
};
use ring::hmac;
use url::Url;

pub(crate) fn current_code(secret: &Secret) -> ToolResult<String> {
    let now = jiff::Timestamp::now().as_second().unsigned_abs();
    code_at(secret.expose(), now).map_err(|cause| {
        ToolError::failed(format!("No code can be made from the secret {}: {cause}. Tell the user.", secret.name))
    })
}

/// An error never repeats a part of the address.
fn code_at(address: &str, unix_seconds: u64) -> Result<String, &'static str> {
    let url = Url::parse(address).map_err(|_| "it is not an address")?;
    if !url.host_str().is_some_and(|kind| kind.eq_ignore_ascii_case("totp")) {
        return Err("it does not begin with otpauth://totp/");
    }
    let fields: HashMap<_, _> = url.query_pairs().collect();
    let field = |name: &str, default: &'static str| fields.get(name).map_or(default, |value| value).to_uppercase();
    let algorithm = match field("algorithm", "SHA1").as_str() {
        "SHA1" => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
        "SHA256" => hmac::HMAC_SHA256,
        "SHA512" => hmac::HMAC_SHA512,
        _ => return Err("its algorithm is not SHA1, SHA256 or SHA512"),
    };
    let Ok(digits @ 6..=8) = field("digits", "6").parse::<u32>() else { return Err("its digits are not 6, 7 or 8") };
    let period: NonZeroU64 = field("period", "30").parse().map_err(|_| "its period is not a number of seconds")?;
    let key = decode_key(&field("secret", "")).ok_or("it has no key in base32 after secret=")?;

    let tag = hmac::sign(&hmac::Key::new(algorithm, &key), &(unix_seconds / period).to_be_bytes());
    let tag = tag.as_ref();
    let offset = usize::from(tag[tag.len() - 1] & 0xf);
    let number = u32::from_be_bytes([tag[offset] & 0x7f, tag[offset + 1], tag[offset + 2], tag[offset + 3]]);
    Ok(format!("{:01$}", number % 10_u32.pow(digits), digits as usize))
}

/// Sites show a key in groups, and some make one of random letters, whose last has bits to spare.
fn decode_key(text: &str) -> Option<Vec<u8>> {
    let mut specification = BASE32_NOPAD.specification();
    specification.check_trailing_bits = false;
    specification.ignore.push_str(" -=");
    specification.encoding().ok()?.decode(text.as_bytes()).ok().filter(|key| !key.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_codes_are_those_of_the_standard() {
        let cases = [
            ("SHA1", 20, 59, "94287082"),
            ("SHA1", 20, 1_111_111_109, "07081804"),
            ("sha256", 32, 1_234_567_890, "91819424"),
            ("SHA512", 64, 20_000_000_000, "47863826"),
        ];
        for (algorithm, length, time, code) in cases {
            let key = BASE32_NOPAD.encode(&"1234567890".repeat(7).as_bytes()[..length]);
            let address = format!("otpauth://totp/Shop:zoe?secret={key}&digits=8&algorithm={algorithm}");
            assert_eq!(code_at(&address, time).unwrap(), code);
        }
    }

    #[test]
    fn a_key_may_be_written_as_a_site_shows_it() {
        let address = "otpauth://totp/?secret=gezd gnbv gy3t qojq gezd gnbv gy3t qojq";
        assert_eq!(code_at(address, 59).unwrap(), "287082");
        assert_eq!(code_at(&format!("{address}&period=60"), 119).unwrap(), "287082");
    }

    #[test]
    fn a_bad_address_is_refused_with_its_cause() {
        let cases = [
            ("hotp/?secret=GEZA", "otpauth://totp/"),
            ("totp/", "no key"),
            ("totp/?secret=0189", "no key"),
            ("totp/?secret=GEZA&period=0", "period"),
            ("totp/?secret=GEZA&digits=12", "digits"),
            ("totp/?secret=GEZA&algorithm=MD5", "algorithm"),
        ];
        for (address, cause) in cases {
            assert!(code_at(&format!("otpauth://{address}"), 0).unwrap_err().contains(cause), "{address}");
        }
    }
}
