//! The ZIP archive of XML parts that a Word document or a workbook is.

use std::io::{Cursor, Read};

use encoding_rs::UTF_8;
use roxmltree::{Document, Node};
use zip::ZipArchive;

use crate::{
    Container,
    failure::{Failure, ReadResult},
};

pub(crate) const MAX_UNPACKED_BYTES: u64 = 1 << 30;
/// This limits a part that is held whole. A sheet is read as a stream.
pub(crate) const MAX_PART_BYTES: u64 = 128 << 20;

#[derive(Clone, Copy)]
pub(crate) enum PackageKind {
    Word,
    Workbook,
}

pub(crate) struct Package<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) kind: PackageKind,
    /// The path of the document's body, or of the workbook's list of sheets.
    pub(crate) main_part: String,
    archive: ZipArchive<Cursor<&'a [u8]>>,
}

pub(crate) struct Relationship {
    pub(crate) id: String,
    /// The last word of its type, such as `footnotes`.
    pub(crate) kind: String,
    /// A part's path, or an address.
    pub(crate) target: String,
}

impl<'a> Package<'a> {
    pub(crate) fn open(bytes: &'a [u8]) -> ReadResult<Self> {
        if Container::of(bytes) == Some(Container::CompoundFile) {
            let stream_name: Vec<u8> = "EncryptedPackage".encode_utf16().flat_map(u16::to_le_bytes).collect();
            let is_encrypted = bytes.windows(stream_name.len()).any(|window| window == stream_name);
            return Err(if is_encrypted { Failure::Encrypted } else { Failure::OldOfficeFormat });
        }
        let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(Failure::damaged)?;
        // A file that lies about its sizes meets the limits of memory and time instead.
        let mut unpacked = 0_u64;
        for index in 0..archive.len() {
            unpacked = unpacked.saturating_add(archive.by_index_raw(index).map_err(Failure::damaged)?.size());
        }
        if unpacked > MAX_UNPACKED_BYTES {
            return Err(Failure::UnpacksTooLarge);
        }
        let mut package = Self { bytes, kind: PackageKind::Word, main_part: String::new(), archive };
        let main = package.relationships("")?.into_iter().find(|it| it.kind == "officeDocument");
        package.main_part = main.ok_or(Failure::OtherArchive)?.target;
        let name = package.main_part.rsplit('/').next().unwrap_or_default();
        package.kind = match name.strip_suffix(".xml") {
            Some(name) if name.starts_with("document") => PackageKind::Word,
            Some(name) if name.starts_with("workbook") => PackageKind::Workbook,
            _ => return Err(Failure::OtherArchive),
        };
        Ok(package)
    }

    /// Paths in a package are blind to case, and some writers part them with backslashes.
    fn index_of(&self, path: &str) -> Option<usize> {
        let is_it = |name: &str| name.replace('\\', "/").eq_ignore_ascii_case(path);
        let search = || self.archive.file_names().position(|name| name.is_ok_and(|name| is_it(&name)));
        self.archive.index_for_name(path).or_else(search)
    }

    pub(crate) fn stream(&mut self, path: &str) -> ReadResult<impl Read> {
        let index = self.index_of(path).ok_or_else(|| Failure::Damaged(format!("{path} is missing")))?;
        self.archive.by_index(index).map_err(Failure::damaged)
    }

    pub(crate) fn text(&mut self, path: &str) -> ReadResult<String> {
        let mut bytes = Vec::new();
        self.stream(path)?.take(MAX_PART_BYTES + 1).read_to_end(&mut bytes).map_err(Failure::damaged)?;
        if bytes.len() as u64 > MAX_PART_BYTES {
            return Err(Failure::UnpacksTooLarge);
        }
        Ok(UTF_8.decode(&bytes).0.into_owned())
    }

    /// What the part at `path` refers to. The package itself has the empty path.
    pub(crate) fn relationships(&mut self, path: &str) -> ReadResult<Vec<Relationship>> {
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let list = format!("{folder}_rels/{name}.rels");
        if self.index_of(&list).is_none() {
            return Ok(Vec::new());
        }
        let text = self.text(&list)?;
        let read = |node: Node<'_, '_>| {
            let target = node.attribute("Target")?;
            let is_external = node.attribute("TargetMode") == Some("External");
            Some(Relationship {
                id: node.attribute("Id")?.to_owned(),
                kind: node.attribute("Type")?.rsplit('/').next()?.to_owned(),
                target: if is_external { target.to_owned() } else { resolve(folder, target) },
            })
        };
        Ok(parse(&text)?.root_element().children().filter_map(read).collect())
    }
}

fn resolve(folder: &str, target: &str) -> String {
    let base = if target.starts_with('/') { "" } else { folder };
    let mut names = Vec::new();
    for name in base.split('/').chain(target.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    names.join("/")
}

/// A part with a DTD is refused, so that no entity is expanded.
pub(crate) fn parse(xml: &str) -> ReadResult<Document<'_>> {
    Document::parse(xml).map_err(Failure::damaged)
}

/// Looks at XML by local names, which the strict and the usual form of Office's files share.
pub(crate) trait Element<'a>: Sized {
    fn name(self) -> &'a str;
    fn named(self, name: &'static str) -> impl Iterator<Item = Self>;
    fn get(self, attribute: &str) -> Option<&'a str>;

    fn child(self, name: &'static str) -> Option<Self> {
        self.named(name).next()
    }

    /// The `val` of a child.
    fn value_of(self, name: &'static str) -> Option<&'a str> {
        self.child(name)?.get("val")
    }

    fn number_of(self, name: &'static str) -> Option<usize> {
        self.value_of(name)?.parse().ok()
    }
}

impl<'a> Element<'a> for Node<'a, '_> {
    fn name(self) -> &'a str {
        self.tag_name().name()
    }

    fn named(self, name: &'static str) -> impl Iterator<Item = Self> {
        self.children().filter(move |child| child.name() == name)
    }

    fn get(self, attribute: &str) -> Option<&'a str> {
        self.attributes().find(|it| it.name() == attribute).map(|it| it.value())
    }
}
