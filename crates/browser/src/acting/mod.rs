//! Acts on pages with real mouse and key events, and checks what came of them.
//!
//! A function that begins with `check_` finds out, without acting, whether its action would fail, so that the operator
//! is not asked about it.

pub(crate) mod choices;
pub(crate) mod click;
pub(crate) mod drag;
pub(crate) mod keyboard;
pub(crate) mod keys;
pub(crate) mod navigation;
pub(crate) mod overrides;
pub(crate) mod pointer;
pub(crate) mod preview;
pub(crate) mod target;
pub(crate) mod typing;

use futures::future::try_join_all;

use crate::{
    cdp::AnyCommand,
    page::{
        COMMAND_TIMEOUT, Page,
        error::{PageResult, ignore_effects_of_input},
    },
};

/// Sends mouse and key events together. They arrive in order, and much sooner than if each were awaited.
async fn send_input(page: &Page, events: Vec<AnyCommand>) -> PageResult<()> {
    page.check_responsive()?;
    let session = &page.tab.session;
    let replies = Vec::from_iter(events.iter().map(|event| session.call_any(event)));
    ignore_effects_of_input(page.await_reply(session, COMMAND_TIMEOUT, try_join_all(replies)).await)
}
