//! `guichet console`.

use guichet_console::LinkAudience;
use guichet_os::desktop::open_in_browser;

use super::Place;
use crate::{
    control::{Order, client},
    terminal::say,
};

pub(super) async fn run(place: &Place, may_open_browser: bool) -> anyhow::Result<()> {
    let project = place.served_name().await?;
    let link = |audience| client::ask::<String>(&place.home, Order::Console { project: project.clone(), audience });
    if may_open_browser {
        open_in_browser(&link(LinkAudience::Owner).await?);
    }
    Ok(say(link(LinkAudience::Anyone).await?)?)
}
