//! What an action points at: the site that must approve it, and what the operator is shown of it.

use std::time::Duration;

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    network::site::Site,
    tool::call::ApprovalPreview,
};
use serde_json::json;
use tokio::time::timeout;
use url::Url;

use super::{
    Page,
    mouse::{Point, Purpose},
    page_error::{PageError, PageResult},
    target::Target,
};
use crate::state::tab::{event::short_url, state::Dialog};

const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) enum Aim {
    Element(Target),
    Point(Point),
    /// Whatever has the focus.
    Focus,
    Dialog,
    /// The page as a whole.
    Document,
}

impl Page {
    /// The site of the frames that hold the aims, which may not be the site of the page around them. The operator
    /// is not asked about an action that cannot be done.
    pub(crate) async fn site_of(&self, aims: &[Aim]) -> ToolResult<Site> {
        let mut sites = Vec::new();
        for aim in aims {
            let frame = match aim {
                Aim::Dialog => self.dialog()?.frame,
                Aim::Element(target) => self.check_able().and(Ok(self.frame_of(target)?))?,
                Aim::Point(point) => self.look_at(*point, Purpose::Hover).await?.frames.swap_remove(0),
                Aim::Focus => self.key_target().await?.0,
                Aim::Document => self.check_able().map(|()| self.main_frame().to_owned())?,
            };
            self.check_listed(&frame)?;
            sites.push(self.site(&frame));
        }
        sites.dedup();
        let only = <[Site; 1]>::try_from(sites).map(|[site]| site);
        only.map_err(|_| {
            ToolError::invalid("The elements lie in frames of different sites. Make a call for each site.")
        })
    }

    pub(crate) fn dialog(&self) -> ToolResult<Dialog> {
        self.tab.state().dialog.clone().ok_or_else(|| ToolError::failed("No dialog is open in that tab."))
    }

    /// The aims in the page's own words, for the operator, to whom a ref alone says nothing.
    pub(crate) async fn preview(&self, aims: &[Aim]) -> ToolResult<ApprovalPreview> {
        let url = self.tab.url();
        let mut shown = Vec::new();
        let mut mark = vec![self.tab.id.clone(), self.tab.document(), url.clone()];
        for aim in aims {
            let words = timeout(DESCRIBE_TIMEOUT, self.describe(aim)).await;
            let words = words.unwrap_or_else(|_| Ok(Some("(the page does not answer)".to_owned())))?;
            // A ref stays with its element, whose words may change, as a count does.
            mark.extend(words.clone().filter(|_| !matches!(aim, Aim::Element(target) if target.is_a_ref())));
            shown.extend(words);
        }
        let path =
            Url::parse(&url).ok().filter(|url| url.has_host()).map(|url| format!("{}{}", Site::of(&url), url.path()));
        let target = (!shown.is_empty()).then(|| shown.join(", "));
        Ok(ApprovalPreview {
            page: path.as_deref().map(short_url),
            target,
            mark: json!(mark).to_string(),
            picture: None,
        })
    }

    async fn describe(&self, aim: &Aim) -> PageResult<Option<String>> {
        Ok(Some(match aim {
            Aim::Element(target) => {
                let frame = &self.frame_of(target)?;
                let describe = |_| async {
                    match self.script(frame, "describeTarget", json!(target)).await {
                        Err(PageError::Fault(fault)) if fault.is_passing => Ok("(matches nothing now)".to_owned()),
                        described => described,
                    }
                };
                self.when_ready(frame, target, describe).await?
            }
            Aim::Point(point) => self.look_at(*point, Purpose::Hover).await?.description,
            Aim::Focus => self.key_target().await?.1.description,
            Aim::Dialog => self.dialog().map(|dialog| format!("{} {}", dialog.kind, json!(dialog.message)))?,
            Aim::Document => return Ok(None),
        }))
    }

    /// "Allow once" is for what the operator was shown, and the agent or the page may have changed that since.
    pub(crate) async fn hold_to(&mut self, mark: &str, aims: &[Aim]) -> ToolResult<()> {
        self.pinned = Some(self.tab.document());
        if self.preview(aims).await?.mark == mark {
            Ok(())
        } else {
            Err(ToolError::refused(
                Refusal::Cancelled,
                "The page or the element changed while the call awaited approval, so it did not run. Look at it again.",
            ))
        }
    }
}
