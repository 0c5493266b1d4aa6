//! Defines the `[network]` table of `guichet.toml`. `policy::network` applies it.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::Deserialize;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkSettings {
    /// Whether a page's assets, too, must come from listed hosts.
    pub strict: bool,
    /// An allowed host may lead to these private addresses.
    pub allow_private: Vec<AddressRange>,
}

/// A range in CIDR notation, or one address.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct AddressRange(pub IpNet);

impl TryFrom<String> for AddressRange {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if let Ok(range) = text.trim().parse() {
            return Ok(Self(range));
        }
        match text.trim().parse::<IpAddr>() {
            Ok(address) => Ok(Self(address.into())),
            Err(_) => Err(format!("{text:?} is not an address range. Write one such as \"10.1.0.0/16\".")),
        }
    }
}
