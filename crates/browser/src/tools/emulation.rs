//! `set_viewport` and `emulate`.

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::flow::{Outbound, Payload, Sink},
    spec::ToolPolicy,
    tool::{
        builtin::{Builtin, given},
        call::{Call, Subject},
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    page::{Page, report::Report},
    state::{
        browser::Browser,
        context::overrides::{Command, viewport},
    },
};

const IDENTITY: &str = "Emulation.setUserAgentOverride";

async fn impose(page: &Page, commands: Vec<Command>, done: String) -> ToolResult<Report> {
    for command in commands {
        page.impose(command).await?;
    }
    // A page hears of a new size or colour scheme at its next frame.
    let _ = page.script::<()>(page.main_frame(), "oweFrame", Value::Null).await;
    Ok(page.tell(done).await)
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
    type Reply = Report;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Report> {
        let Self { width, height, .. } = &self;
        let is_mobile = self.mobile == Some(true);
        let touch = ("Emulation.setTouchEmulationEnabled", json!({"enabled": is_mobile}));
        let page = Page::open(browser, call, None).await?;
        let done = format!("The window is {width}x{height}.");
        impose(&page, vec![viewport(*width, *height, is_mobile), touch], done).await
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

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ColorScheme {
    Light,
    Dark,
}

impl Builtin<Browser> for Emulate {
    const NAME: &str = "emulate";
    const POLICY: ToolPolicy = ToolPolicy::MOVES;
    type Reply = Report;

    async fn inspect(&self, _: &Browser, _: &Call) -> ToolResult<Subject> {
        let tells_sites = given(&self.user_agent).or(given(&self.locale)).is_some() || self.latitude.is_some();
        Ok(if tells_sites { Outbound::Input(Sink::EverySite, Payload::Text).into() } else { Subject::default() })
    }

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Report> {
        if self.latitude.is_some() != self.longitude.is_some() {
            return Err(ToolError::invalid("Give latitude and longitude together."));
        }
        let page = Page::open(browser, call, None).await?;
        // Chromium checks only the first zone that it is given.
        if let Some(zone) = given(&self.timezone)
            && matches!(page.script(page.main_frame(), "isTimeZone", zone.into()).await, Ok(false))
        {
            return Err(ToolError::invalid("timezone is not a time zone. Give one such as Europe/Paris."));
        }
        let commands = self.commands(&page);
        if commands.is_empty() {
            return Err(ToolError::invalid("Say what to emulate, or set reset."));
        }
        if self.latitude.is_some() || self.reset == Some(true) {
            let setting = if self.latitude.is_some() { "granted" } else { "denied" };
            page.context
                .ask("Browser.setPermission", json!({"permission": {"name": "geolocation"}, "setting": setting}))
                .await?;
        }
        impose(&page, commands, "It holds from now on. A page may need a reload to notice.".to_owned()).await
    }
}

impl Emulate {
    /// The time zone comes first, since Chromium may refuse it, and nothing should have changed then.
    fn commands(&self, page: &Page) -> Vec<Command> {
        let is_reset = self.reset == Some(true);
        // Chromium takes an empty text for "as it was at first".
        let text = |argument| given(argument).or(is_reset.then_some(""));
        let last = page.context.overrides.last(IDENTITY).filter(|_| !is_reset);
        let mut identity = last.unwrap_or_else(|| json!({"userAgent": page.context.chromium.user_agent}));
        for (field, argument) in [("userAgent", &self.user_agent), ("acceptLanguage", &self.locale)] {
            given(argument).into_iter().for_each(|value| identity[field] = value.into());
        }
        let scheme = self.color_scheme.as_ref().map(|scheme| json!(scheme)).or(is_reset.then(|| json!("")));
        let position = self
            .latitude
            .zip(self.longitude)
            .map(|(north, east)| json!({"latitude": north, "longitude": east, "accuracy": 10}));
        let network =
            |is_offline| json!({"offline": is_offline, "latency": 0, "downloadThroughput": -1, "uploadThroughput": -1});
        let commands = [
            ("Emulation.setTimezoneOverride", text(&self.timezone).map(|zone| json!({"timezoneId": zone}))),
            ("Emulation.setLocaleOverride", text(&self.locale).map(|locale| json!({"locale": locale}))),
            (IDENTITY, text(&self.user_agent).or(text(&self.locale)).map(|_| identity)),
            (
                "Emulation.setEmulatedMedia",
                scheme.map(|scheme| json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]})),
            ),
            ("Emulation.setGeolocationOverride", position),
            ("Network.emulateNetworkConditions", self.offline.or(is_reset.then_some(false)).map(network)),
        ];
        commands.into_iter().filter_map(|(method, params)| Some((method, params?))).collect()
    }
}
