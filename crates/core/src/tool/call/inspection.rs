//! Defines what a tool says about a call before it runs: what it would act on, and how that looks to the operator.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{network::site::Site, policy::flow::Outbound};

/// Says what a call would act on, beyond what its arguments say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallInspection {
    /// The site of the page, if the call is a page action. An approval is bound to it.
    pub site: Option<Site>,
    /// The method, address and GraphQL operation, if the call is a held send. An answer for the session covers
    /// no other send.
    pub operation: Option<String>,
    /// Tells the operator, in our own words, what they should know before they answer.
    pub warning: Option<String>,
    /// The source of each saved script that the call would run, by its name. An approval is bound to these bytes.
    pub scripts: BTreeMap<String, String>,
    pub outbound: Outbound,
}

impl From<Outbound> for CallInspection {
    fn from(outbound: Outbound) -> Self {
        Self { outbound, ..Self::default() }
    }
}

/// Shows the operator what a call points at. It holds outside text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApprovalPreview {
    /// The address of the page.
    pub page: Option<String>,
    /// Describes the target, such as the button behind a ref.
    pub target: Option<String>,
    /// This fingerprint changes whenever the same arguments come to mean something else. It is not shown.
    pub fingerprint: String,
    pub picture: Option<Arc<Picture>>,
}

/// A screenshot of a page's window, with the places where the targets of a call lie.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Picture {
    /// The image, in base64.
    pub jpeg: String,
    /// The width and the height, in CSS pixels.
    pub size: [u32; 2],
    /// The left, top, width and height of each target.
    pub targets: Vec<[i32; 4]>,
}
