//! Chooses in a list, and checks or unchecks a box.

use guichet_core::error::{ToolError, ToolResult};
use serde::Deserialize;
use serde_json::json;

use super::{
    click::{ClickOptions, click},
    pointer::{PointerUse, await_reachable, check_reachable},
};
use crate::page::{Page, locator::Locator};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Checkable {
    is_checked: bool,
    is_radio: bool,
    description: String,
}

impl Checkable {
    fn needs_click(&self, is_wanted: bool) -> ToolResult<bool> {
        if self.is_radio && self.is_checked && !is_wanted {
            return Err(ToolError::failed("A radio button cannot be unchecked. Check another of its group."));
        }
        Ok(self.is_checked != is_wanted)
    }
}

/// Chooses the options with these labels or values, and says what was done.
pub(crate) async fn select_options(page: &Page, locator: &Locator, values: &[String]) -> ToolResult<String> {
    let frame = &locator.frame(page)?;
    let list = await_reachable(page, locator, PointerUse::Operate).await?.description;
    let choose = |_| async {
        page.check_approved(frame)?;
        page.call_script_after_input::<String>(frame, "choose", json!({"target": locator, "values": values})).await
    };
    Ok(match locator.retry_until_ready(page, frame, choose).await? {
        Some(labels) if labels.is_empty() => format!("Chose nothing in {list}."),
        Some(labels) => format!("Chose {labels} in {list}."),
        None => format!("Chose in {list}, and the page moved on before the choice could be checked."),
    })
}

pub(crate) async fn check_selectable(page: &Page, locator: &Locator, values: &[String]) -> ToolResult<()> {
    check_reachable(page, locator, PointerUse::Operate).await?;
    let request = json!({"target": locator, "values": values});
    Ok(locator.call_script_in(page, &locator.frame(page)?, "checkChoice", &request).await?)
}

/// Clicks the box if it is not as wanted, and says what was done.
pub(crate) async fn set_checked(page: &Page, locator: &Locator, is_wanted: bool) -> ToolResult<String> {
    let frame = &locator.frame(page)?;
    let state = if is_wanted { "checked" } else { "unchecked" };
    let before: Checkable = locator.call_script_in(page, frame, "checkedState", &json!(locator)).await?;
    let description = &before.description;
    if !before.needs_click(is_wanted)? {
        return Ok(format!("{description} was {state} already."));
    }
    click(page, frame, locator, &ClickOptions::default()).await?;
    match page.call_script_after_input::<Checkable>(frame, "checkedState", json!(locator)).await {
        Ok(Some(after)) if after.is_checked == is_wanted => Ok(format!("{description} is {state}.")),
        Ok(Some(_)) => {
            let message = format!("The element was clicked, but the page has not {state} it.");
            Err(ToolError::failed(message).with_detail(description))
        }
        Ok(None) | Err(_) => {
            Ok(format!("Clicked {description}, and the page moved on before its state could be checked."))
        }
    }
}

pub(crate) async fn check_checkable(page: &Page, locator: &Locator, is_wanted: bool) -> ToolResult<()> {
    let checkable: Checkable = locator.call_script(page, "checkedState").await?;
    if checkable.needs_click(is_wanted)? {
        check_reachable(page, locator, PointerUse::Operate).await?;
    }
    Ok(())
}
