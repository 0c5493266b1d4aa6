//! Reads the text of a PDF, page by page.

mod glyphs;
mod layout;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use flate2::read::ZlibDecoder;
use hayro_interpret::{
    Context, InterpreterCache, InterpreterSettings, InterpreterWarning, RectExt, TransformExt,
    hayro_syntax::{
        Filter, LoadPdfError, Pdf,
        object::{self, Array, Dict, Name, Stream},
        page::Page,
    },
    interpret_page,
    kurbo::Rect,
};

use self::glyphs::{GlyphCollector, read_string};
use crate::{
    error::{ReadError, ReadResult},
    note::DocumentNote,
    protocol::{MessageWriter, PageRange},
};

/// A scan may bear a stamp or a page number in real text.
const MAX_GLYPHS_ON_A_SCAN: usize = 100;
/// A whole PDF has its end mark within this many bytes of its end.
const TAIL_BYTES: usize = 4096;
/// These bits of an annotation's flags mean "hidden" and "no view".
const UNSEEN_FLAGS: u32 = 0b10_0010;

/// Lists the numbers of the pages that need a note.
#[derive(Default)]
struct PageFindings {
    scanned: Vec<usize>,
    without_text: Vec<usize>,
    damaged: Vec<usize>,
    with_unknown_glyphs: Vec<usize>,
}

impl PageFindings {
    fn send_notes(self, output: &mut MessageWriter) {
        let mut send_unless_empty = |pages: Vec<usize>, make_note: fn(Vec<usize>) -> DocumentNote| {
            if !pages.is_empty() {
                output.send_note(make_note(pages));
            }
        };
        send_unless_empty(self.scanned, DocumentNote::ScannedPages);
        send_unless_empty(self.without_text, DocumentNote::PagesWithoutText);
        send_unless_empty(self.damaged, DocumentNote::DamagedPages);
        send_unless_empty(self.with_unknown_glyphs, DocumentNote::PagesWithUnknownGlyphs);
    }
}

pub(crate) fn send_text(bytes: Vec<u8>, range: Option<PageRange>, output: &mut MessageWriter) -> ReadResult<()> {
    let tail = &bytes[bytes.len().saturating_sub(TAIL_BYTES)..];
    if !tail.windows(5).any(|window| window == b"%%EOF") {
        output.send_note(DocumentNote::CutOff);
    }
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(_) => ReadError::Encrypted,
        LoadPdfError::Invalid => ReadError::damaged(error),
    })?;
    let pages = pdf.pages();
    if pages.is_empty() {
        return Err(ReadError::damaged("the PDF has no page"));
    }
    let range = range.unwrap_or(PageRange { first: 1, last: pages.len() });
    if range.first > pages.len() {
        return Err(ReadError::NoSuchPage { pages: pages.len() });
    }
    let cache = InterpreterCache::new();
    let mut findings = PageFindings::default();
    for number in range.first..=range.last.min(pages.len()) {
        output.send_line(format!("--- Page {number} of {} ---", pages.len()));
        for line in read_page(&pages[number - 1], number, &cache, &mut findings) {
            output.send_line(line);
        }
    }
    findings.send_notes(output);
    Ok(())
}

fn read_page<'a>(
    page: &Page<'a>,
    number: usize,
    cache: &InterpreterCache<'a>,
    findings: &mut PageFindings,
) -> Vec<String> {
    let (width, height) = page.render_dimensions();
    let bounds = Rect::new(0.0, 0.0, width.into(), height.into());
    let transform = page.initial_transform(true).to_kurbo();
    let lacks_a_font = Arc::new(AtomicBool::new(false));
    let flag = lacks_a_font.clone();
    let warning_sink = Arc::new(move |warning| {
        flag.fetch_or(matches!(warning, InterpreterWarning::UnsupportedFont), Ordering::Relaxed);
    });
    let settings = InterpreterSettings { warning_sink, ..InterpreterSettings::default() };
    let mut collector = GlyphCollector::new(bounds);
    interpret_page(page, &mut Context::new(transform, bounds, cache, page.xref(), settings), &mut collector);

    let mut comments = Vec::new();
    for annotation in page.raw().get::<Array<'_>>("Annots").iter().flat_map(Array::filter_iter::<Dict<'_>>) {
        if annotation.get::<u32>("F").unwrap_or(0) & UNSEEN_FLAGS != 0 {
            continue;
        }
        if let Some((value, area)) = read_field(&annotation) {
            collector.add_text(value, transform.transform_rect_bbox(area));
        }
        comments.extend(read_comment(&annotation));
    }

    let is_scan = collector.picture_area > bounds.area() / 4.0 && collector.glyphs.len() < MAX_GLYPHS_ON_A_SCAN;
    let mut lines = layout::lay_out(collector.glyphs);
    if has_damaged_content(page) || lacks_a_font.load(Ordering::Relaxed) {
        findings.damaged.push(number);
    }
    if is_scan {
        findings.scanned.push(number);
    }
    if lines.is_empty() {
        findings.without_text.push(number);
    }
    if lines.iter().any(|line| line.contains('\u{fffd}')) {
        findings.with_unknown_glyphs.push(number);
    }
    lines.append(&mut comments);
    lines
}

/// The interpreter goes on with whatever it could unpack, so the checksums are looked at here.
fn has_damaged_content(page: &Page<'_>) -> bool {
    let is_damaged = |stream: Stream<'_>| {
        let packed = stream.raw_data();
        matches!(stream.filters().first(), Some(Filter::FlateDecode))
            && !packed.is_empty()
            && std::io::copy(&mut ZlibDecoder::new(&*packed), &mut std::io::sink()).is_err()
    };
    if page.raw().contains_key("Contents") && page.page_stream().is_none() {
        return true;
    }
    let stream_list = page.raw().get::<Array<'_>>("Contents");
    let single_stream = page.raw().get::<Stream<'_>>("Contents");
    stream_list.iter().flat_map(Array::filter_iter::<Stream<'_>>).chain(single_stream).any(is_damaged)
}

/// Gives the value and the area of a form's field, if the value is not drawn as text. A tick is often a drawing, and a
/// program that fills in a form may leave it to the viewer to draw the values.
fn read_field(annotation: &Dict<'_>) -> Option<(String, Rect)> {
    if annotation.get::<Name<'_>>("Subtype")?.as_str() != "Widget" {
        return None;
    }
    let value = match annotation.get::<Name<'_>>("AS") {
        Some(state) if state.as_str() == "Off" => "☐".to_owned(),
        Some(_) => "☒".to_owned(),
        None if annotation.contains_key("AP") => return None,
        None => read_string(annotation, "V").or_else(|| read_string(&annotation.get::<Dict<'_>>("Parent")?, "V"))?,
    };
    Some((value, annotation.get::<object::Rect>("Rect")?.to_kurbo()))
}

fn read_comment(annotation: &Dict<'_>) -> Option<String> {
    let kind = annotation.get::<Name<'_>>("Subtype")?;
    let is_drawn = kind.as_str() == "FreeText" && annotation.contains_key("AP");
    if is_drawn || ["Link", "Widget", "Popup"].contains(&kind.as_str()) {
        return None;
    }
    let text = read_string(annotation, "Contents")?;
    if text.trim().is_empty() { None } else { Some(format!("[Comment: {}]", text.trim())) }
}
