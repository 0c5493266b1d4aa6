//! Moves through a long list, a page at a time or to any page.

use guichet_admin::data::Paging;
use maud::{Markup, html};

use super::{
    text::number,
    widgets::{hidden_fields, pager},
};
use crate::context::PageContext;

const PAGE_SIZE: i64 = 50;

/// A number that cannot be read leads to the first page.
pub(crate) fn requested_paging(context: &PageContext) -> Paging {
    let page = context.optional::<u32>("page").ok().flatten().unwrap_or(1).max(1);
    Paging { offset: i64::from(page - 1) * PAGE_SIZE, limit: PAGE_SIZE }
}

/// A page past the end of `total` items, as after the last of them were removed, becomes the last page.
pub(crate) fn clamp(paging: Paging, total: i64) -> Paging {
    Paging { offset: paging.offset.min((total - 1).max(0) / PAGE_SIZE * PAGE_SIZE), ..paging }
}

/// The links lead to `path`, with this request's values of `kept_params`.
pub(crate) fn page_chooser(
    context: &PageContext,
    path: &'static str,
    kept_params: &[&'static str],
    paging: Paging,
    total: i64,
) -> Markup {
    let page = paging.offset / PAGE_SIZE + 1;
    let last = (total - 1).max(0) / PAGE_SIZE + 1;
    let link = |page: i64| {
        if (1..=last).contains(&page) { Some(context.href_keeping(path, kept_params).with("page", page)) } else { None }
    };
    html! {
        @if last > 1 || page > 1 {
            div.spread {
                (pager([("Previous", link(last.min(page - 1))), ("Next", link(page + 1))]))
                form.bar action=(path) {
                    (hidden_fields(context, kept_params))
                    label.inline {
                        "Page" input type="number" name="page" min="1" max=(last) value=(page) required;
                        "of " (number(last))
                    }
                    button { "Go" }
                }
            }
        }
    }
}
