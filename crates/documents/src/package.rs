//! Opens a Word document or a workbook, each of which is a ZIP archive of XML parts.

use std::io::{Cursor, Read};

use encoding_rs::UTF_8;
use roxmltree::Node;
use zip::ZipArchive;

use crate::{
    container::Container,
    error::{ReadError, ReadResult},
    limits::{MAX_PART_BYTES, MAX_UNPACKED_BYTES},
    xml,
};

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
        if Container::detect(bytes) == Some(Container::CompoundFile) {
            let stream_name: Vec<u8> = "EncryptedPackage".encode_utf16().flat_map(u16::to_le_bytes).collect();
            let is_encrypted = bytes.windows(stream_name.len()).any(|window| window == stream_name);
            return Err(if is_encrypted { ReadError::Encrypted } else { ReadError::OldOfficeFormat });
        }
        let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(ReadError::damaged)?;
        // A file that lies about its sizes meets the limits of memory and time instead.
        let mut unpacked_bytes = 0_u64;
        for index in 0..archive.len() {
            unpacked_bytes =
                unpacked_bytes.saturating_add(archive.by_index_raw(index).map_err(ReadError::damaged)?.size());
        }
        if unpacked_bytes > MAX_UNPACKED_BYTES {
            return Err(ReadError::UnpacksTooLarge);
        }
        let mut package = Self { bytes, kind: PackageKind::Word, main_part: String::new(), archive };
        let main = package.read_relationships("")?.into_iter().find(|part| part.kind == "officeDocument");
        package.main_part = main.ok_or(ReadError::OtherArchive)?.target;
        let name = package.main_part.rsplit('/').next().unwrap_or_default();
        package.kind = match name.strip_suffix(".xml") {
            Some(name) if name.starts_with("document") => PackageKind::Word,
            Some(name) if name.starts_with("workbook") => PackageKind::Workbook,
            _ => return Err(ReadError::OtherArchive),
        };
        Ok(package)
    }

    /// Paths in a package are blind to case, and some writers part them with backslashes.
    fn index_of(&self, path: &str) -> Option<usize> {
        let is_same_path = |name: &str| name.replace('\\', "/").eq_ignore_ascii_case(path);
        let search = || self.archive.file_names().position(|name| name.is_ok_and(|name| is_same_path(&name)));
        self.archive.index_for_name(path).or_else(search)
    }

    pub(crate) fn open_part(&mut self, path: &str) -> ReadResult<impl Read> {
        let index = self.index_of(path).ok_or_else(|| ReadError::Damaged(format!("{path} is missing")))?;
        self.archive.by_index(index).map_err(ReadError::damaged)
    }

    pub(crate) fn read_part(&mut self, path: &str) -> ReadResult<String> {
        let mut bytes = Vec::new();
        self.open_part(path)?.take(MAX_PART_BYTES + 1).read_to_end(&mut bytes).map_err(ReadError::damaged)?;
        if bytes.len() as u64 > MAX_PART_BYTES {
            return Err(ReadError::UnpacksTooLarge);
        }
        Ok(UTF_8.decode(&bytes).0.into_owned())
    }

    /// Lists what the part at `path` refers to. The package itself has the empty path.
    pub(crate) fn read_relationships(&mut self, path: &str) -> ReadResult<Vec<Relationship>> {
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let list_path = format!("{folder}_rels/{name}.rels");
        if self.index_of(&list_path).is_none() {
            return Ok(Vec::new());
        }
        let text = self.read_part(&list_path)?;
        let read_relationship = |node: Node<'_, '_>| {
            let target = node.attribute("Target")?;
            let is_external = node.attribute("TargetMode") == Some("External");
            Some(Relationship {
                id: node.attribute("Id")?.to_owned(),
                kind: node.attribute("Type")?.rsplit('/').next()?.to_owned(),
                target: if is_external { target.to_owned() } else { resolve_target(folder, target) },
            })
        };
        Ok(xml::parse(&text)?.root_element().children().filter_map(read_relationship).collect())
    }
}

fn resolve_target(folder: &str, target: &str) -> String {
    let base = if target.starts_with('/') { "" } else { folder };
    let mut names = Vec::new();
    for name in base.split('/').chain(target.split('/')) {
        match name {
            "" | "." => {}
            ".." => {
                names.pop();
            }
            _ => names.push(name),
        }
    }
    names.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_relative_to_its_folder_unless_it_begins_with_a_slash() {
        assert_eq!(resolve_target("word/", "styles.xml"), "word/styles.xml");
        assert_eq!(resolve_target("word/", "./../media/a.png"), "media/a.png");
        assert_eq!(resolve_target("word/", "/xl/workbook.xml"), "xl/workbook.xml");
    }
}
