//! `set_viewport` and `emulate`.

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::flow::{Outbound, Payload, Sink},
    spec::ToolPolicy,
    tool::{
        builtin::{Builtin, given},
        call::{Call, CallInspection},
    },
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    acting::overrides::apply_to_all_tabs,
    cdp::{
        AnyCommand,
        browser::{GetUserAgent, Permission, PermissionSetting},
        emulation::{
            MediaFeature, SetDeviceMetricsOverride, SetEmulatedMedia, SetGeolocationOverride, SetLocaleOverride,
            SetTimezoneOverride, SetTouchEmulationEnabled, SetUserAgentOverride,
        },
        network::EmulateNetworkConditions,
    },
    page::{Page, report::PageReport},
    state::browser::Browser,
};

const POSITION_ACCURACY_METRES: u32 = 10;

async fn apply_and_report(page: &Page, commands: Vec<AnyCommand>, done: String) -> ToolResult<PageReport> {
    for command in commands {
        apply_to_all_tabs(page, command).await?;
    }
    // A page hears of a new size or colour scheme at its next frame. A page that cannot be asked has none to wait for.
    let _ = page.call_script::<()>(page.main_frame(), "oweFrame", Value::Null).await;
    Ok(PageReport::after_action(page, done).await)
}

/// Sets the size of the window, in all of this conversation's tabs. It starts at 1280 by 800.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SetViewport {
    /// In CSS pixels.
    #[schemars(range(min = 100, max = 4000))]
    width: u32,
    /// In CSS pixels.
    #[schemars(range(min = 100, max = 4000))]
    height: u32,
    /// Whether to lay pages out as a phone does, with a touch screen.
    mobile: Option<bool>,
}

impl Builtin<Browser> for SetViewport {
    const NAME: &str = "set_viewport";
    const POLICY: ToolPolicy = ToolPolicy::MOVES;
    type Reply = PageReport;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<PageReport> {
        let Self { width, height, .. } = self;
        let mobile = self.mobile == Some(true);
        let viewport = SetDeviceMetricsOverride { width, height, device_scale_factor: 1, mobile };
        let touch = SetTouchEmulationEnabled { enabled: mobile };
        let page = Page::open(browser, call, None).await?;
        apply_and_report(&page, vec![viewport.into(), touch.into()], format!("The window is {width}x{height}.")).await
    }
}

/// Changes what pages are told of the user and the device, in all of this conversation's tabs. What is not given stays
/// as it is.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Emulate {
    /// What the user prefers.
    color_scheme: Option<ColorScheme>,
    /// Such as fr-FR. It sets the language that sites are asked for, too.
    #[schemars(pattern("^([A-Za-z]{2,3}(-[A-Za-z0-9]{2,8}){0,3})?$"))]
    locale: Option<String>,
    /// Such as Europe/Paris.
    #[schemars(length(max = 100))]
    timezone: Option<String>,
    /// The User-Agent header.
    #[schemars(pattern("^[ -~]{0,500}$"))]
    user_agent: Option<String>,
    /// With longitude, the position that pages are given.
    #[schemars(range(min = -90, max = 90))]
    latitude: Option<f64>,
    /// In degrees.
    #[schemars(range(min = -180, max = 180))]
    longitude: Option<f64>,
    /// Whether the network seems to be down.
    offline: Option<bool>,
    /// Undoes all that was emulated before.
    reset: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ColorScheme {
    Light,
    Dark,
}

impl Builtin<Browser> for Emulate {
    const NAME: &str = "emulate";
    const POLICY: ToolPolicy = ToolPolicy::MOVES;
    type Reply = PageReport;

    async fn inspect(&self, _: &Browser, _: &Call) -> ToolResult<CallInspection> {
        let tells_sites = given(&self.user_agent).is_some() || given(&self.locale).is_some() || self.latitude.is_some();
        Ok(if tells_sites { Outbound::Input(Sink::EverySite, Payload::Text).into() } else { CallInspection::default() })
    }

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<PageReport> {
        if self.latitude.is_some() != self.longitude.is_some() {
            return Err(ToolError::invalid("Give latitude and longitude together."));
        }
        let page = Page::open(browser, call, None).await?;
        // Chromium checks only the first zone that it is given.
        if let Some(zone) = given(&self.timezone)
            && matches!(page.call_script(page.main_frame(), "isTimeZone", zone.into()).await, Ok(false))
        {
            return Err(ToolError::invalid("timezone is not a time zone. Give one such as Europe/Paris."));
        }
        let commands = self.commands(&page).await?;
        if commands.is_empty() {
            return Err(ToolError::invalid("Say what to emulate, or set reset."));
        }
        if self.latitude.is_some() || self.is_reset() {
            let setting = if self.latitude.is_some() { PermissionSetting::Granted } else { PermissionSetting::Denied };
            page.context.set_permission(Permission::Geolocation, setting).await?;
        }
        apply_and_report(&page, commands, "It holds from now on. A page may need a reload to notice.".to_owned()).await
    }
}

impl Emulate {
    fn is_reset(&self) -> bool {
        self.reset == Some(true)
    }

    /// Chromium takes an empty text for "as it was at first".
    fn or_reset<'a>(&self, setting: Option<&'a str>) -> Option<&'a str> {
        if setting.is_none() && self.is_reset() { Some("") } else { setting }
    }

    /// The time zone comes first, since Chromium may refuse it, and nothing should have changed then.
    async fn commands(&self, page: &Page) -> ToolResult<Vec<AnyCommand>> {
        let mut commands = Vec::new();
        if let Some(timezone_id) = self.or_reset(given(&self.timezone)) {
            commands.push(SetTimezoneOverride { timezone_id }.into());
        }
        if let Some(locale) = self.or_reset(given(&self.locale)) {
            commands.push(SetLocaleOverride { locale }.into());
        }
        if self.is_reset() || given(&self.user_agent).is_some() || given(&self.locale).is_some() {
            commands.push(self.user_agent_command(page).await?.into());
        }
        let color_scheme = self.color_scheme.as_ref().map(|scheme| match scheme {
            ColorScheme::Light => "light",
            ColorScheme::Dark => "dark",
        });
        if let Some(value) = self.or_reset(color_scheme) {
            commands
                .push(SetEmulatedMedia { features: &[MediaFeature { name: "prefers-color-scheme", value }] }.into());
        }
        if let Some((latitude, longitude)) = self.latitude.zip(self.longitude) {
            commands.push(SetGeolocationOverride { latitude, longitude, accuracy: POSITION_ACCURACY_METRES }.into());
        }
        if self.is_reset() || self.offline.is_some() {
            let offline = self.offline == Some(true);
            let network =
                EmulateNetworkConditions { offline, latency: 0, download_throughput: -1, upload_throughput: -1 };
            commands.push(network.into());
        }
        Ok(commands)
    }

    /// One command sets both the user agent and the language, so the one that is not given is carried over.
    async fn user_agent_command(&self, page: &Page) -> ToolResult<SetUserAgentOverride> {
        let mut command = match page.context.overrides.get() {
            Some(last) if !self.is_reset() => last,
            Some(_) | None => {
                let user_agent = page.context.chromium.call(GetUserAgent {}).await?.user_agent;
                SetUserAgentOverride { user_agent, accept_language: None }
            }
        };
        if let Some(user_agent) = given(&self.user_agent) {
            user_agent.clone_into(&mut command.user_agent);
        }
        if let Some(locale) = given(&self.locale) {
            command.accept_language = Some(locale.to_owned());
        }
        Ok(command)
    }
}
