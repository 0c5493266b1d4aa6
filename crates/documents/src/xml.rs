//! Parses the XML of Office's files, and looks at it by local names, which the strict and the usual form share.

use roxmltree::{Document, Node};

use crate::error::{ReadError, ReadResult};

/// Refuses a part that has a DTD, so that no entity is expanded.
pub(crate) fn parse(xml: &str) -> ReadResult<Document<'_>> {
    Document::parse(xml).map_err(ReadError::damaged)
}

pub(crate) trait Element<'a>: Copy {
    fn local_name(self) -> &'a str;
    fn local_attribute(self, name: &str) -> Option<&'a str>;
    fn children_named(self, name: &'static str) -> impl Iterator<Item = Self>;

    fn child(self, name: &'static str) -> Option<Self> {
        self.children_named(name).next()
    }

    /// Gives the `val` attribute of a child.
    fn child_value(self, name: &'static str) -> Option<&'a str> {
        self.child(name)?.local_attribute("val")
    }

    fn child_number(self, name: &'static str) -> Option<usize> {
        self.child_value(name)?.parse().ok()
    }

    /// Reads an element that is a switch, such as `<w:strike/>`. It is on unless its `val` says otherwise.
    fn is_switched_on(self) -> bool {
        !matches!(self.local_attribute("val"), Some("0" | "false" | "off"))
    }
}

impl<'a> Element<'a> for Node<'a, '_> {
    fn local_name(self) -> &'a str {
        self.tag_name().name()
    }

    fn local_attribute(self, name: &str) -> Option<&'a str> {
        self.attributes().find(|attribute| attribute.name() == name).map(|attribute| attribute.value())
    }

    fn children_named(self, name: &'static str) -> impl Iterator<Item = Self> {
        self.children().filter(move |child| child.local_name() == name)
    }
}
