//! Merges what a client needs into the value of one of its files, and takes that out again.

use anyhow::bail;
use serde_json::{Value, json};

/// In opencode's permissions, one of these stands for a table with one rule.
const PERMISSION_WORDS: [&str; 3] = ["allow", "ask", "deny"];

/// Objects are merged, and a list gains the items that it lacks. Null stands for a missing value.
pub(super) fn apply(value: &mut Value, patch: &Value) -> anyhow::Result<()> {
    match (&mut *value, patch) {
        (Value::Object(fields), Value::Object(patches)) => {
            for (key, patch) in patches {
                let field = fields.entry(key).or_insert(Value::Null);
                apply(field, patch).map_err(|error| error.context(format!("\"{key}\"")))?;
            }
        }
        (Value::Array(items), Value::Array(wanted)) => {
            let missing = Vec::from_iter(wanted.iter().filter(|item| !items.contains(item)).cloned());
            items.extend(missing);
        }
        (Value::String(word), Value::Object(_)) if PERMISSION_WORDS.contains(&word.as_str()) => {
            *value = json!({"*": word});
            apply(value, patch)?;
        }
        (Value::Null, _) => *value = patch.clone(),
        (_, Value::Object(_) | Value::Array(_)) => bail!("It is not of the kind that the client documents."),
        // The user's own setting stands.
        _ => {}
    }
    Ok(())
}

/// Takes out what `patch` added to `original`, and leaves whatever has been added or changed since.
pub(super) fn revert(value: &mut Value, patch: &Value, original: &Value) {
    let is_gone = match (&mut *value, patch) {
        (Value::Object(fields), Value::Object(patches)) => {
            for (key, patch) in patches {
                let Some(field) = fields.get_mut(key) else { continue };
                revert(field, patch, &original[key]);
                if field.is_null() {
                    fields.shift_remove(key);
                }
            }
            fields.is_empty()
        }
        (Value::Array(items), Value::Array(added)) => {
            let was_there = |item: &Value| original.as_array().is_some_and(|items| items.contains(item));
            items.retain(|item| !added.contains(item) || was_there(item));
            items.is_empty()
        }
        (value, patch) => value == patch,
    };
    if is_gone && original.is_null() {
        *value = Value::Null;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A key decides the kind of its value, as it does in a client's file.
    fn settings() -> impl Strategy<Value = Value> {
        let list = prop::collection::btree_set("[a-c]", 0..3).prop_map(|items| json!(items));
        let table = prop::collection::btree_map("[a-c]", "[x-z]", 0..3).prop_map(|fields| json!(fields));
        let fields = (prop::option::of(list), prop::option::of(table));
        fields.prop_map(|(list, table)| {
            let present = [("list", list), ("table", table)].into_iter().filter_map(|(key, value)| Some((key, value?)));
            Value::from_iter(present)
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_patch_applies_once_and_comes_out_whole(original in settings(), patch in settings()) {
            let mut value = original.clone();
            apply(&mut value, &patch).unwrap();
            let once = value.clone();
            apply(&mut value, &patch).unwrap();
            prop_assert_eq!(&value, &once);
            revert(&mut value, &patch, &original);
            prop_assert_eq!(value, original);
        }
    }

    #[test]
    fn a_permission_for_everything_stays_in_force() {
        let mut value = json!({"permission": "ask"});
        apply(&mut value, &json!({"permission": {"guichet_*": "allow"}})).unwrap();
        assert_eq!(value.to_string(), r#"{"permission":{"*":"ask","guichet_*":"allow"}}"#);
    }
}
