//! Stands in for a screen, and notes where each character of a page would be drawn.

use encoding_rs::{Encoding, WINDOWS_1252};
use hayro_interpret::{
    BlendMode, ClipPath, Device, DrawMode, DrawProps, Image, ImageDrawProps, SoftMask,
    font::{Glyph, GlyphRun, PositionedGlyph},
    hayro_cmap::{BfString, WritingMode},
    hayro_syntax::object::{self, Dict},
    kurbo::{Affine, BezPath, Point, Rect, Shape, Vec2},
};

use super::layout::PlacedGlyph;

const UNITS_PER_EM: f64 = 1000.0;
/// The text layer of a scan is often a little askew, and still counts as upright.
const MAX_SKEW_DEGREES: f64 = 5.0;
/// The size in points of a form's value that has no appearance of its own.
const FIELD_TEXT_SIZE: f64 = 10.0;

pub(super) struct GlyphCollector {
    pub(super) glyphs: Vec<PlacedGlyph>,
    pub(super) picture_area: f64,
    /// The page's bounds come first, and each clip lies within the one before it.
    clips: Vec<Rect>,
    /// Each open section of marked content has an entry, which is `None` unless the section spells out its text.
    sections: Vec<Option<ActualText>>,
}

/// The text that a section's glyphs stand for.
struct ActualText {
    text: String,
    first_glyph: usize,
}

impl GlyphCollector {
    pub(super) fn new(bounds: Rect) -> Self {
        Self { glyphs: Vec::new(), picture_area: 0.0, clips: vec![bounds], sections: Vec::new() }
    }

    pub(super) fn add_text(&mut self, text: String, area: Rect) {
        let width = area.width().min(text.chars().count() as f64 * FIELD_TEXT_SIZE / 2.0);
        let y = area.center().y + FIELD_TEXT_SIZE / 3.0;
        self.glyphs.push(PlacedGlyph { text, angle: 0, x: area.x0, y, width, size: FIELD_TEXT_SIZE });
    }

    fn current_clip(&self) -> Rect {
        self.clips.last().copied().unwrap_or_default()
    }
}

/// Reads a text string of the PDF's own, such as a field's value.
pub(super) fn read_string(dictionary: &Dict<'_>, key: &str) -> Option<String> {
    let string = dictionary.get::<object::String<'_>>(key)?;
    // PDF's own encoding has the same letters as windows-1252, and its other signs elsewhere.
    const SIGNS_FROM_128: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{fffd}€";
    let bytes = string.as_bytes();
    if Encoding::for_bom(bytes).is_some() {
        return Some(WINDOWS_1252.decode(bytes).0.into_owned());
    }
    let sign = |byte: u8| SIGNS_FROM_128.chars().nth(byte.checked_sub(128)?.into());
    Some(bytes.iter().map(|byte| sign(*byte).unwrap_or(char::from(*byte))).collect())
}

fn place_glyph(glyph: &PositionedGlyph<'_>, transform: Affine, mode: WritingMode) -> PlacedGlyph {
    let text = match glyph.as_unicode() {
        Some(BfString::Char(character)) => character.to_string(),
        Some(BfString::String(text)) => text,
        None => char::REPLACEMENT_CHARACTER.to_string(),
    };
    let advance = match &**glyph {
        Glyph::Outline(glyph) => glyph.advance_width(),
        Glyph::Type3(glyph) => glyph.advance_width(),
    };
    let transform = transform * glyph.transform();
    let origin = transform * Point::ZERO;
    let em = |x: f64, y: f64| transform * Point::new(x * UNITS_PER_EM, y * UNITS_PER_EM) - origin;
    let (direction, ems): (Vec2, f64) = match mode {
        WritingMode::Horizontal => (em(1.0, 0.0), advance.map_or(0.5, |units| f64::from(units) / UNITS_PER_EM)),
        WritingMode::Vertical => (em(0.0, -1.0), 1.0),
    };
    let degrees = direction.atan2().to_degrees();
    let upright = (degrees / 90.0).round() * 90.0;
    let degrees = if (degrees - upright).abs() < MAX_SKEW_DEGREES { upright } else { degrees.round() };
    let turned = Affine::rotate(-degrees.to_radians()) * origin;
    PlacedGlyph {
        text,
        angle: (degrees as i32).rem_euclid(360),
        x: turned.x,
        y: turned.y,
        width: direction.length() * ems,
        size: em(0.0, 1.0).length(),
    }
}

impl<'a> Device<'a> for GlyphCollector {
    /// Invisible text counts, since that is how a scan carries what was recognised in it.
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, _: &DrawMode) {
        let clip = self.current_clip();
        let is_in_clip = |glyph: &PositionedGlyph<'_>| {
            let square = Rect::new(0.0, 0.0, UNITS_PER_EM / 2.0, UNITS_PER_EM / 2.0);
            (props.transform * glyph.transform()).transform_rect_bbox(square).overlaps(clip)
        };
        if run.glyphs().iter().any(is_in_clip) {
            self.glyphs
                .extend(run.glyphs().iter().map(|glyph| place_glyph(glyph, props.transform, run.writing_mode())));
        }
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        self.picture_area += props.transform.determinant().abs() * f64::from(image.width()) * f64::from(image.height());
    }

    fn push_clip_path(&mut self, clip: &ClipPath) {
        self.clips.push(self.current_clip().intersect(clip.path.bounding_box()));
    }

    fn pop_clip(&mut self) {
        if self.clips.len() > 1 {
            self.clips.pop();
        }
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        let text = properties.and_then(|properties| read_string(properties, "ActualText"));
        self.sections.push(text.map(|text| ActualText { text, first_glyph: self.glyphs.len() }));
    }

    /// Ligatures and the syllables of many scripts are drawn with glyphs that only their section can name.
    fn end_marked_content(&mut self) {
        let Some(Some(ActualText { text, first_glyph })) = self.sections.pop() else { return };
        let drawn = self.glyphs.split_off(first_glyph.min(self.glyphs.len()));
        let end = drawn.iter().map(|glyph| glyph.x + glyph.width).fold(f64::MIN, f64::max);
        if let Some(first) = drawn.into_iter().next() {
            self.glyphs.push(PlacedGlyph { text, width: end - first.x, ..first });
        }
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'a>, _: &DrawMode) {}

    fn push_transparency_group(&mut self, _: f32, _: Option<SoftMask<'a>>, _: BlendMode, _: bool, _: bool) {}

    fn pop_transparency_group(&mut self) {}
}
