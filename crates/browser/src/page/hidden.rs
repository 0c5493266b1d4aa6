//! Tells our script what only Chromium knows: which frame each `iframe` holds, and where the closed shadow roots are.

use futures::future::join_all;
use serde_json::{Value, json};

use super::{COMMAND_TIMEOUT, Page, page_error::PageResult};
use crate::state::{
    chromium::cdp::CdpResult,
    tab::state::{Frame, World},
};

/// Each round finds the closed roots within those of the round before.
const MAX_CLOSED_ROOT_DEPTH: usize = 32;

impl Page {
    /// Reads all that `frame` shows. Few pages have a closed root, so the reading is done while Chromium looks for
    /// one, and again if it finds any.
    pub(crate) async fn uncovered<T, Read: Future<Output = PageResult<T>>>(
        &self,
        frame: &str,
        read: impl Fn() -> Read,
    ) -> PageResult<T> {
        self.introduce_frames(frame).await?;
        match futures::join!(self.uncover(frame), read()) {
            (Ok(false), first) => first,
            (found, _) => found.and(Ok(read()))?.await,
        }
    }

    /// Returns whether it found a closed root that our script did not know.
    pub(crate) async fn uncover(&self, frame: &str) -> PageResult<bool> {
        let world = &self.our_world(frame).await?;
        let mut has_found = false;
        for _ in 0..MAX_CLOSED_ROOT_DEPTH {
            let roots = self.closed_roots(world).await?;
            if roots.is_empty() {
                break;
            }
            has_found = true;
            let introductions = Vec::from_iter(roots.iter().map(|root| introduce(world, "introduceRoot", root, None)));
            self.await_all(world, introductions).await?;
        }
        self.introduce_frames(frame).await.map(|()| has_found)
    }

    async fn closed_roots(&self, world: &World) -> PageResult<Vec<Value>> {
        let nodes = json!({"includeShadowTree": "all", "maxNodeDepth": 0});
        let params = json!({
            "uniqueContextId": *world.unique_id,
            "functionDeclaration": "() => guichet.uncheckedHosts()",
            "serializationOptions": {"serialization": "deep", "additionalParameters": nodes},
        });
        let reply =
            self.answer(&world.session, COMMAND_TIMEOUT, world.session.call("Runtime.callFunctionOn", params)).await?;
        world.session.send("Runtime.releaseObject", json!({"objectId": reply["result"]["objectId"]}));
        let hosts = reply["result"]["deepSerializedValue"]["value"].as_array().into_iter().flatten();
        Ok(hosts.filter_map(|host| host["value"]["shadowRoot"]["value"].get("backendNodeId").cloned()).collect())
    }

    pub(crate) async fn introduce_frames(&self, parent: &str) -> PageResult<()> {
        let is_a_stranger = |(_, frame): &(_, &Frame)| frame.parent.as_deref() == Some(parent) && !frame.is_introduced;
        let strangers = Vec::from_iter(self.tab.state().frames.iter().filter(is_a_stranger).map(|(id, _)| id.clone()));
        if strangers.is_empty() {
            return Ok(());
        }
        let world = &self.our_world(parent).await?;
        let introductions = Vec::from_iter(strangers.iter().map(|frame| async move {
            let owner = world.session.call("DOM.getFrameOwner", json!({"frameId": frame})).await?;
            let done = introduce(world, "introduceFrame", &owner["backendNodeId"], Some(frame)).await?;
            self.tab.change(|state| state.frames.get_mut(frame).map(|frame| frame.is_introduced = true));
            Ok(done)
        }));
        self.await_all(world, introductions).await
    }

    /// A node that goes meanwhile needs no introduction, so a failure is passed over.
    async fn await_all(&self, world: &World, all: Vec<impl Future<Output = CdpResult>>) -> PageResult<()> {
        self.answer(&world.session, COMMAND_TIMEOUT, async { Ok(join_all(all).await.len().into()) }).await.map(drop)
    }
}

async fn introduce(world: &World, name: &str, node: &Value, frame: Option<&str>) -> CdpResult {
    let node = json!({"backendNodeId": node, "executionContextId": world.number});
    let object = world.session.call("DOM.resolveNode", node).await?["object"]["objectId"].take();
    let params = json!({
        "objectId": object,
        "functionDeclaration": "function (name, frame) { guichet(name, { node: this, frame }); }",
        "arguments": [{"value": name}, {"value": frame}],
    });
    world.session.send("Runtime.callFunctionOn", params);
    world.session.call("Runtime.releaseObject", json!({"objectId": object})).await
}
