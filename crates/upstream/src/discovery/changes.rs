//! Compares a discovery with the one before it.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::lists::{Discovery, Entry, LeftOut, ListKind};

/// Tells the operator what a discovery found.
#[derive(Serialize, Deserialize)]
pub struct DiscoveryReport {
    /// Counts the tools, resources, templates and prompts that the server has now.
    pub counts: [usize; 4],
    #[serde(flatten)]
    pub changes: Changes,
    pub left_out: Vec<LeftOut>,
}

/// This is a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    pub added: Vec<Change>,
    pub removed: Vec<Change>,
    pub changed: Vec<Change>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    /// This is `tool`, `resource`, `template`, `prompt` or `server`.
    pub kind: String,
    pub name: String,
    /// Holds each field that differs, as it was and as it is.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, [Value; 2]>,
}

impl DiscoveryReport {
    pub(crate) fn new(before: &Discovery, after: &Discovery) -> Self {
        let mut changes = Changes::default();
        for kind in ListKind::ALL {
            changes.add_list(kind, before.entries(kind), after.entries(kind));
        }
        if before.instructions != after.instructions {
            let texts = [&before.instructions, &after.instructions].map(|text| Value::from(text.as_str()));
            let fields = BTreeMap::from([("text".to_owned(), texts)]);
            changes.changed.push(Change { kind: "server".to_owned(), name: "instructions".to_owned(), fields });
        }
        let counts = ListKind::ALL.map(|kind| after.entries(kind).len());
        Self { counts, changes, left_out: after.left_out.clone() }
    }
}

impl Changes {
    fn add_list(&mut self, kind: ListKind, before: &[Entry], after: &[Entry]) {
        let change = |entry: &Entry, fields| Change {
            kind: kind.noun().to_owned(),
            name: kind.key_of(entry).to_owned(),
            fields,
        };
        let mut unmatched: HashMap<_, _> = before.iter().map(|entry| (kind.key_of(entry), entry)).collect();
        for entry in after {
            match unmatched.remove(kind.key_of(entry)) {
                None => self.added.push(change(entry, BTreeMap::new())),
                Some(old) if old != entry => self.changed.push(change(entry, differing_fields(old, entry))),
                Some(_) => {}
            }
        }
        let removed = before.iter().filter(|entry| unmatched.contains_key(kind.key_of(entry)));
        self.removed.extend(removed.map(|entry| change(entry, BTreeMap::new())));
    }
}

fn differing_fields(old: &Entry, new: &Entry) -> BTreeMap<String, [Value; 2]> {
    let mut fields = BTreeMap::new();
    for key in old.keys().chain(new.keys()) {
        if old.get(key) != new.get(key) {
            fields.insert(key.clone(), [old, new].map(|entry| entry.get(key).cloned().unwrap_or_default()));
        }
    }
    fields
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_report_names_what_was_added_removed_and_changed() {
        let before = from_value(json!({"tools": [{"name": "a"}, {"name": "b"}], "prompts": [{"name": "c"}]})).unwrap();
        let after = from_value(json!({"tools": [{"name": "a", "title": "A"}, {"name": "b"}, {"name": "c"}]})).unwrap();
        let expected = json!({
            "counts": [3, 0, 0, 0],
            "added": [{"kind": "tool", "name": "c"}],
            "removed": [{"kind": "prompt", "name": "c"}],
            "changed": [{"kind": "tool", "name": "a", "fields": {"title": [null, "A"]}}],
            "left_out": [],
        });
        assert_eq!(json!(DiscoveryReport::new(&before, &after)), expected);
    }
}
