//! Hands a page to the reader that was asked for, and judges whether the page needs JavaScript.

use std::collections::HashSet;

use crate::{
    dom::self_and_ancestors,
    error::{ReadError, ReadResult},
    extract::extract,
    links::read_links,
    markdown,
    page::Page,
    plain_html::plain_html_of,
    protocol::{Content, PageContent, ReadRequest, Reader},
    table_data::read_table,
    text::{Icons, text_of},
};

/// A page that has scripts and shows less than this may be no more than an application's frame.
const MIN_FULL_PAGE_BYTES: usize = 200;

pub(crate) fn read_page(request: ReadRequest) -> ReadResult<PageContent> {
    let page = Page::parse(&request.html, request.url)?;
    page.check_has_own_content()?;
    let content = read_content(&page, &request.reader, request.selector.as_deref());
    let found_nothing = content.as_ref().ok().is_none_or(Content::is_empty);
    let mut may_need_javascript = false;
    if page.has_scripts() {
        let text = text_of(page.root(), Icons::All)?;
        if found_nothing && text.is_empty() {
            return Err(ReadError::NeedsJavaScript);
        }
        may_need_javascript =
            found_nothing || matches!(content, Ok(Content::Text(_))) && text.len() < MIN_FULL_PAGE_BYTES;
    }
    let links = match request.links_in {
        Some(selector) => Some(read_links(&page, &page.select_shown(&selector)?)),
        None => None,
    };
    Ok(PageContent { title: page.title(), content: content?, links, may_need_javascript })
}

fn read_content(page: &Page, reader: &Reader, selector: Option<&str>) -> ReadResult<Content> {
    let mut scopes = selector.map_or_else(|| Ok(vec![page.root()]), |css| page.select_shown(css))?;
    if !matches!(reader, Reader::Extract { .. }) {
        // An element inside another match would only repeat its content.
        let ids: HashSet<_> = scopes.iter().map(|scope| scope.id()).collect();
        scopes.retain(|scope| !self_and_ancestors(*scope).skip(1).any(|above| ids.contains(&above.id())));
    }
    match reader {
        Reader::Extract { fields } => extract(page, &scopes, fields).map(Content::Items),
        _ if scopes.is_empty() => Err(ReadError::NoMatch),
        Reader::Links => Ok(Content::Links(read_links(page, &scopes))),
        Reader::Table { index } => read_table(&scopes, *index),
        Reader::Text => {
            let texts: Vec<_> = scopes.iter().map(|scope| text_of(*scope, Icons::All)).collect::<ReadResult<_>>()?;
            Ok(Content::Text(texts.join("\n")))
        }
        Reader::Markdown => {
            let parts: Vec<_> = scopes.iter().map(|scope| plain_html_of(page, *scope)).collect::<ReadResult<_>>()?;
            markdown::from_html(&parts.join("<div></div>")).map(Content::Text).map_err(|_| ReadError::NoMarkdown)
        }
    }
}

impl Content {
    fn is_empty(&self) -> bool {
        match self {
            Self::Text(text) => text.trim().is_empty(),
            Self::Links(links) => links.is_empty(),
            Self::Table { rows, .. } => rows.is_empty(),
            Self::Items(items) => items.is_empty(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn read(html: &str, reader: Reader) -> ReadResult<Content> {
        let url = "https://shop.example/".parse().unwrap();
        let request = ReadRequest { html: html.to_owned(), url, reader, selector: None, links_in: None };
        read_page(request).map(|page| page.content)
    }

    /// Makes tags in any order, few of which are closed. Each word is shown, so each must be read.
    fn tag_soup() -> impl Strategy<Value = Vec<&'static str>> {
        let pieces = [
            "word ",
            "word ",
            "<p>",
            "<b>",
            "</b>",
            "<a href=/a>",
            "<ul>",
            "<li>",
            "<pre>",
            "<h1>",
            "<br>",
            "<table>",
            "</table>",
            "<tr>",
            "<td>",
            "<th>",
            "<td colspan=3>",
            "<td rowspan=0>",
            "<thead>",
            "<tfoot>",
            "<caption>",
        ];
        prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..40)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_word_of_any_tag_soup_is_lost(pieces in tag_soup()) {
            let html = pieces.concat();
            for reader in [Reader::Text, Reader::Markdown] {
                let Ok(Content::Text(text)) = read(&html, reader) else { panic!("{html}") };
                prop_assert!(text.matches("word").count() >= html.matches("word").count(), "{html}\n{text}");
            }
        }
    }

    #[test]
    fn a_table_that_spans_too_many_places_is_refused() {
        let html = format!("<table><tr><td colspan=1000 rowspan=0>{}", "<tr>".repeat(6000));
        assert!(matches!(read(&html, Reader::Table { index: None }), Err(ReadError::TableTooLarge { .. })));
    }
}
