//! `guichet console` makes a link that signs in to the web console.

use guichet_console::LinkAudience;
use guichet_os::desktop::open_in_browser;

use super::CommandContext;
use crate::{control::protocol::MakeConsoleLink, terminal::print_line};

pub(crate) async fn run(context: &CommandContext, may_open_browser: bool) -> anyhow::Result<()> {
    let project = context.served_choice().await?;
    let make_link = |audience| context.ask(MakeConsoleLink { project: project.clone(), audience });
    if may_open_browser {
        open_in_browser(&make_link(LinkAudience::Owner).await?);
    }
    print_line(make_link(LinkAudience::Anyone).await?)
}
