//! The `Emulation` domain: what pages are told of the device and the user.

use serde::{Deserialize, Serialize};

use super::command::commands;

commands! {
    "Emulation.setDataSaverOverride": SetDataSaverOverride;
    "Emulation.setDeviceMetricsOverride": SetDeviceMetricsOverride;
    "Emulation.setEmulatedMedia": SetEmulatedMedia<'_>;
    "Emulation.setFocusEmulationEnabled": SetFocusEmulationEnabled;
    "Emulation.setGeolocationOverride": SetGeolocationOverride;
    "Emulation.setLocaleOverride": SetLocaleOverride<'_>;
    "Emulation.setTimezoneOverride": SetTimezoneOverride<'_>;
    "Emulation.setTouchEmulationEnabled": SetTouchEmulationEnabled;
    "Emulation.setUserAgentOverride": SetUserAgentOverride;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SetDataSaverOverride {
    pub(crate) data_saver_enabled: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SetDeviceMetricsOverride {
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) device_scale_factor: u32,
    pub(crate) mobile: bool,
}

#[derive(Serialize)]
pub(crate) struct SetEmulatedMedia<'a> {
    pub(crate) features: &'a [MediaFeature<'a>],
}

#[derive(Serialize)]
pub(crate) struct MediaFeature<'a> {
    pub(crate) name: &'a str,
    pub(crate) value: &'a str,
}

#[derive(Serialize)]
pub(crate) struct SetFocusEmulationEnabled {
    pub(crate) enabled: bool,
}

#[derive(Serialize)]
pub(crate) struct SetGeolocationOverride {
    pub(crate) latitude: f64,
    pub(crate) longitude: f64,
    /// The accuracy is in metres.
    pub(crate) accuracy: u32,
}

#[derive(Serialize)]
pub(crate) struct SetLocaleOverride<'a> {
    pub(crate) locale: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SetTimezoneOverride<'a> {
    pub(crate) timezone_id: &'a str,
}

#[derive(Serialize)]
pub(crate) struct SetTouchEmulationEnabled {
    pub(crate) enabled: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SetUserAgentOverride {
    pub(crate) user_agent: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) accept_language: Option<String>,
}
