//! Parses a page, and finds its elements.

use scraper::{ElementRef, Html, Node};
use url::Url;

use crate::{
    dom::{collapse_whitespace, matches_css, parse_selector, tag_of},
    error::{MAX_DEPTH, ReadError, ReadResult},
    shown::text_content,
    style::Style,
};

/// A page that refreshes later than this is meant to be read first.
const MAX_REDIRECT_DELAY_SECONDS: f32 = 5.0;

pub(crate) struct Page {
    document: Html,
    pub(crate) url: Url,
    base_url: Url,
}

impl Page {
    pub(crate) fn parse(html: &str, url: Url) -> ReadResult<Self> {
        let mut document = Html::parse_document(html);
        // What a template holds is no part of the page.
        let fragments = document.tree.nodes().filter(|node| matches!(node.value(), Node::Fragment));
        for id in Vec::from_iter(fragments.map(|node| node.id())) {
            document.tree.get_mut(id).iter_mut().for_each(|fragment| fragment.detach());
        }
        let elements = || document.root_element().descendent_elements();
        if elements().any(|element| element.ancestors().nth(MAX_DEPTH).is_some()) {
            return Err(ReadError::TooDeep);
        }
        let base = elements().filter(|element| tag_of(*element) == "base").find_map(|base| base.attr("href"));
        let base_url = base.and_then(|base| url.join(base).ok()).unwrap_or_else(|| url.clone());
        Ok(Self { document, url, base_url })
    }

    pub(crate) fn root(&self) -> ElementRef<'_> {
        self.document.root_element()
    }

    pub(crate) fn resolve(&self, address: &str) -> Option<Url> {
        self.base_url.join(address).ok()
    }

    fn elements_named(&self, tag: &str) -> impl Iterator<Item = ElementRef<'_>> {
        self.root().descendent_elements().filter(move |element| tag_of(*element) == tag)
    }

    pub(crate) fn title(&self) -> String {
        let title = self.elements_named("title").find(|title| !matches_css!(*title, "svg *"));
        collapse_whitespace(&title.map(text_content).unwrap_or_default())
    }

    /// Fails for a page in whose place a browser would show other pages.
    pub(crate) fn check_has_own_content(&self) -> ReadResult<()> {
        if self.elements_named("frameset").next().is_some() {
            return Err(ReadError::Frameset);
        }
        let refresh = self.elements_named("meta").find(|meta| matches_css!(*meta, "[http-equiv=refresh i]"));
        match refresh.and_then(|meta| self.redirect_target(meta.attr("content")?)) {
            Some(url) if url != self.url => Err(ReadError::Redirects { url: url.into() }),
            _ => Ok(()),
        }
    }

    /// Reads an instruction such as `0; url=next.html`.
    fn redirect_target(&self, refresh: &str) -> Option<Url> {
        let (seconds, target) = refresh.split_once([';', ','])?;
        if seconds.trim().parse::<f32>().ok()? > MAX_REDIRECT_DELAY_SECONDS {
            return None;
        }
        let address = match target.split_once('=') {
            Some((name, address)) if name.trim().eq_ignore_ascii_case("url") => address,
            _ => target,
        };
        self.resolve(address.trim().trim_matches(['"', '\'']))
    }

    pub(crate) fn has_scripts(&self) -> bool {
        self.elements_named("script").any(|script| matches_css!(script, ":not([type$=json i])"))
    }

    /// Returns the matches that are rendered. If none is, it returns all of them.
    pub(crate) fn select_shown(&self, css: &str) -> ReadResult<Vec<ElementRef<'_>>> {
        let selector = parse_selector(css)?;
        let root = self.root();
        let own_match = if selector.matches(&root) { Some(root) } else { None };
        let all = Vec::from_iter(own_match.into_iter().chain(root.select(&selector)));
        let shown = Vec::from_iter(all.iter().copied().filter(|element| Style::of(*element).is_rendered()));
        Ok(if shown.is_empty() { all } else { shown })
    }
}
