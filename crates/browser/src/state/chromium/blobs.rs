//! Stops a conversation's pages when their blobs take too much memory. Chromium's main process holds every blob, so
//! its growth says when to look, and Chromium's own list of each context's blobs says whose they are.

use std::time::Duration;

use guichet_os::process::tree::ProcessId;
use tokio::time::{sleep, timeout};

use super::{
    memory::{CHECK_INTERVAL, MAX_PAGE_MIB, main_process_mib},
    router::Router,
};
use crate::{
    cdp::{
        CdpResult, Session,
        page::{Crash, Navigate},
        runtime::Evaluate,
        service_worker::StopAllWorkers,
    },
    state::context::Context,
};

/// Limits the blobs of all the pages of one conversation.
const MAX_BLOB_MIB: u64 = MAX_PAGE_MIB;
/// Counting opens a tab in each context, so it is done again only after this much growth.
const RECOUNT_MIB: u64 = 128;
const COUNT_TIMEOUT: Duration = Duration::from_secs(30);
const LOAD_POLL_INTERVAL: Duration = Duration::from_millis(20);
const LIST_URL: &str = "chrome://blob-internals/";
const READ_LIST: &str =
    "location.protocol === 'chrome:' && document.readyState === 'complete' && document.body.textContent";

/// Watches the Chromium below `root`, and never returns.
pub(super) async fn limit_blobs(root: ProcessId, router: &Router) {
    let mut counted_at_mib = 0;
    loop {
        sleep(CHECK_INTERVAL).await;
        // The task fails only while the runtime shuts down.
        let mib = tokio::task::spawn_blocking(move || main_process_mib(root)).await.unwrap_or_default();
        counted_at_mib = counted_at_mib.min(mib);
        if mib > MAX_BLOB_MIB && mib > counted_at_mib + RECOUNT_MIB {
            counted_at_mib = mib;
            for context in router.contexts() {
                stop_if_over_the_limit(&context, router).await;
            }
        }
    }
}

/// A context whose blobs cannot be counted is stopped too, or a page could escape by making the list too long.
async fn stop_if_over_the_limit(context: &Context, router: &Router) {
    let Ok(tab) = context.open_background_tab().await else { return stop_pages(context, router) };
    // From here on it is no tab of the conversation's, so no tool reaches it and no guard unloads it.
    if let Some(session_id) = tab.session.id() {
        router.detach(session_id);
    }
    let counted = timeout(COUNT_TIMEOUT, count_bytes(&tab.session)).await;
    if !matches!(counted, Ok(Ok(bytes)) if bytes <= MAX_BLOB_MIB << 20) {
        stop_pages(context, router);
        if !matches!(timeout(COUNT_TIMEOUT, tab.session.call(StopAllWorkers {})).await, Ok(Ok(_))) {
            tracing::warn!("The service workers of a conversation with too many blobs could not be stopped.");
        }
    }
    tab.close();
}

fn stop_pages(context: &Context, router: &Router) {
    tracing::warn!("A conversation's blobs were not within {MAX_BLOB_MIB} MiB, so its pages were stopped.");
    router.note_memory_kill();
    for tab in context.tabs() {
        tab.session.send(Crash {});
    }
}

async fn count_bytes(session: &Session) -> CdpResult<u64> {
    session.call(Navigate { url: LIST_URL, frame_id: None }).await?;
    loop {
        let reply = session.call(Evaluate { expression: READ_LIST, ..Evaluate::default() }).await?;
        if let Some(list) = reply.result.as_str() {
            return Ok(bytes_in_memory(list));
        }
        sleep(LOAD_POLL_INTERVAL).await;
    }
}

/// Each part of a blob has a line with its type, and then one with its length. A file's bytes are not in memory.
fn bytes_in_memory(list: &str) -> u64 {
    let mut is_in_memory = false;
    let mut bytes = 0_u64;
    for line in list.lines() {
        if let Some(kind) = line.strip_prefix("Type: ") {
            is_in_memory = kind == "data";
        } else if is_in_memory && let Some(length) = line.strip_prefix("Length: ") {
            let digits = String::from_iter(length.chars().filter(char::is_ascii_digit));
            bytes = bytes.saturating_add(digits.parse().unwrap_or_default());
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_parts_in_memory_are_counted() {
        let list = "Refcount: 1\nContent Type: length: 5\nType: data\nOffset: 7\nLength: 10,485,760\n\n\
                    Type: file\nPath: /a\nLength: 999\n\nType: data\nLength: 1\n";
        assert_eq!(bytes_in_memory(list), 10_485_761);
    }
}
