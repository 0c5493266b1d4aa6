//! What an action points at, and so which site it must be approved for.

use guichet_core::{
    error::{ToolError, ToolResult},
    network::site::Site,
};

use super::{
    keyboard::find_focus,
    pointer::{Point, PointerUse, hit_test},
};
use crate::{
    page::{Page, locator::Locator},
    state::tab::state::Dialog,
};

pub(crate) enum ActionTarget {
    Element(Locator),
    Point(Point),
    /// Whatever has the focus.
    Focus,
    Dialog,
    /// The page as a whole.
    Document,
}

impl ActionTarget {
    /// Fails if `locator` names no element.
    pub(crate) fn element(locator: &Locator) -> ToolResult<Self> {
        if !locator.is_given() {
            return Err(ToolError::invalid("Name the element, with ref or selector."));
        }
        Ok(Self::Element(locator.clone()))
    }

    pub(crate) fn element_or_focus(locator: &Locator) -> Self {
        if locator.is_given() { Self::Element(locator.clone()) } else { Self::Focus }
    }

    async fn frame(&self, page: &Page) -> ToolResult<String> {
        Ok(match self {
            Self::Element(locator) => {
                let frame = locator.frame(page)?;
                page.check_responsive()?;
                frame
            }
            Self::Point(point) => hit_test(page, *point, PointerUse::Hover).await?.frames.swap_remove(0),
            Self::Focus => find_focus(page).await?.frame,
            Self::Dialog => open_dialog(page)?.frame,
            Self::Document => {
                page.check_responsive()?;
                page.main_frame().to_owned()
            }
        })
    }
}

/// Returns the site of the frames that hold the targets, which may not be the site of the page around them. It fails
/// for an action that cannot be done, so that the operator is not asked about it.
pub(crate) async fn site_of_targets(page: &Page, targets: &[ActionTarget]) -> ToolResult<Site> {
    let mut sites = Vec::new();
    for target in targets {
        let frame = target.frame(page).await?;
        page.check_listed(&frame)?;
        sites.push(page.site(&frame));
    }
    sites.dedup();
    match <[Site; 1]>::try_from(sites) {
        Ok([site]) => Ok(site),
        Err(_) => Err(ToolError::invalid("The elements lie in frames of different sites. Make a call for each site.")),
    }
}

pub(crate) fn open_dialog(page: &Page) -> ToolResult<Dialog> {
    page.tab.state().dialog.clone().ok_or_else(|| ToolError::failed("No dialog is open in that tab."))
}
