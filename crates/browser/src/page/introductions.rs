//! Tells our script what only Chromium knows: which frame each `iframe` holds, and where the closed shadow roots are.

use futures::future::join_all;

use super::{COMMAND_TIMEOUT, Page, error::PageResult};
use crate::{
    cdp::{
        CdpResult,
        dom::{BackendNode, GetFrameOwner, GetOuterHtml, ResolveNode},
        runtime::{CallArgument, CallFunctionForNodes, CallFunctionOn, NodeList, ReleaseObject},
    },
    state::tab::state::{Frame, World},
};

/// Each round finds the closed roots within those of the round before.
const MAX_CLOSED_ROOT_DEPTH: usize = 32;
const CLOSED_ROOT_MARKUP: &str = "shadowrootmode=\"closed\"";

/// Reads all that `frame` shows. Few pages have a closed root, so the reading is done while Chromium looks for one, and
/// again if it finds any.
pub(crate) async fn read_with_closed_roots<T, Read: Future<Output = PageResult<T>>>(
    page: &Page,
    frame: &str,
    read: impl Fn() -> Read,
) -> PageResult<T> {
    introduce_frames(page, frame).await?;
    let (has_new_roots, first_reading) = futures::join!(introduce_roots_and_frames(page, frame), read());
    if has_new_roots? { read().await } else { first_reading }
}

/// Returns whether it found a closed root that our script did not know.
pub(crate) async fn introduce_roots_and_frames(page: &Page, frame: &str) -> PageResult<bool> {
    let world = &page.our_world(frame).await?;
    let mut has_new_roots = false;
    for _ in 0..MAX_CLOSED_ROOT_DEPTH {
        let roots = find_closed_roots(page, world).await?;
        if roots.is_empty() {
            break;
        }
        has_new_roots = true;
        let introductions = Vec::from_iter(roots.into_iter().map(|root| introduce(world, "introduceRoot", root, None)));
        await_all(page, world, introductions).await?;
    }
    introduce_frames(page, frame).await?;
    Ok(has_new_roots)
}

pub(crate) async fn introduce_frames(page: &Page, parent: &str) -> PageResult<()> {
    let is_new = |_: &str, frame: &Frame| frame.parent.as_deref() == Some(parent) && !frame.is_introduced;
    let new_frames = page.tab.state().frame_ids(is_new);
    if new_frames.is_empty() {
        return Ok(());
    }
    let world = &page.our_world(parent).await?;
    let introductions = Vec::from_iter(new_frames.iter().map(|frame| introduce_frame(page, world, frame)));
    await_all(page, world, introductions).await
}

async fn find_closed_roots(page: &Page, world: &World) -> PageResult<Vec<BackendNode>> {
    let hosts = describe_nodes(page, world, "() => guichet.uncheckedHosts()").await?;
    let Some(BackendNode { backend_node_id }) = hosts.document() else { return Ok(hosts.into_shadow_roots()) };
    let command = GetOuterHtml { backend_node_id, include_shadow_dom: true };
    // A document that is too large to be written out is asked about element by element.
    let html = page.call_in(&world.session, COMMAND_TIMEOUT, command).await;
    if html.is_ok_and(|html| !html.markup.contains(CLOSED_ROOT_MARKUP)) {
        return Ok(Vec::new());
    }
    Ok(describe_nodes(page, world, "() => guichet.takeDeferredHosts()").await?.into_shadow_roots())
}

async fn describe_nodes(page: &Page, world: &World, function: &str) -> PageResult<NodeList> {
    let command = CallFunctionForNodes::new(&world.unique_id, function);
    let nodes = page.call_in(&world.session, COMMAND_TIMEOUT, command).await?.result;
    if let Some(object_id) = &nodes.object_id {
        world.session.send(ReleaseObject { object_id });
    }
    Ok(nodes)
}

async fn introduce_frame(page: &Page, parent_world: &World, frame_id: &str) -> CdpResult<()> {
    let owner = parent_world.session.call(GetFrameOwner { frame_id }).await?;
    introduce(parent_world, "introduceFrame", owner, Some(frame_id)).await?;
    page.tab.update(|state| {
        if let Some(frame) = state.frames.get_mut(frame_id) {
            frame.is_introduced = true;
        }
    });
    Ok(())
}

async fn introduce(world: &World, function: &str, node: BackendNode, frame: Option<&str>) -> CdpResult<()> {
    let resolve = ResolveNode { backend_node_id: node.backend_node_id, execution_context_id: world.id };
    let object_id = &world.session.call(resolve).await?.object.object_id;
    world.session.send(CallFunctionOn {
        function_declaration: "function (name, frame) { guichet(name, { node: this, frame }); }",
        arguments: vec![CallArgument::Value(function.into()), CallArgument::Value(frame.into())],
        object_id: Some(object_id),
        ..CallFunctionOn::default()
    });
    world.session.call(ReleaseObject { object_id }).await?;
    Ok(())
}

/// A node that goes meanwhile needs no introduction, so a failure is passed over.
async fn await_all(
    page: &Page,
    world: &World,
    introductions: Vec<impl Future<Output = CdpResult<()>>>,
) -> PageResult<()> {
    let all = async {
        join_all(introductions).await;
        Ok(())
    };
    page.await_reply(&world.session, COMMAND_TIMEOUT, all).await
}
