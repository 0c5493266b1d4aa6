//! Puts the secrets back into a record that the operator has edited with them masked.

use anyhow::ensure;
use guichet_core::secret::redaction::{MASK, Redactions};
use serde_json::{Map, Value};

/// Gives each part of `edited` that is as the operator was shown it the value that it has in `stored`.
pub(crate) fn restore_secrets(edited: Value, stored: &Value, redactions: &Redactions) -> anyhow::Result<Value> {
    let masked = |value: &Value| {
        let mut masked = value.clone();
        redactions.apply_within(&mut masked);
        masked
    };
    let shown = masked(stored);
    if shown == *stored {
        return if stored.to_string().contains(MASK) { Ok(edited) } else { refuse_mask(edited) };
    }
    if shown == edited {
        return Ok(stored.clone());
    }
    match (edited, stored) {
        (Value::Object(edited), Value::Object(stored)) => {
            let mut fields = Map::new();
            for (name, value) in edited {
                let namesakes = stored.iter().filter(|(own, _)| **own == name || redactions.apply(own) == name);
                let (name, value) = match only(namesakes) {
                    Some((name, old)) => (name.clone(), restore_secrets(value, old, redactions)?),
                    None => (refuse_mask(name)?, refuse_mask(value)?),
                };
                fields.insert(name, value);
            }
            Ok(fields.into())
        }
        (Value::Array(edited), Value::Array(stored)) => {
            let shown = shown.as_array().map_or(&[][..], Vec::as_slice);
            let has_same_length = edited.len() == stored.len();
            let changed = edited.iter().zip(shown).filter(|(new, old)| new != old).count();
            // If more than one item differs, items may have moved, and a secret must not go to another's place.
            let keeps_places = has_same_length && changed == 1;
            let restore = |(index, item): (usize, Value)| {
                if keeps_places {
                    return restore_secrets(item, &stored[index], redactions);
                }
                match only(shown.iter().zip(stored).filter(|(old, _)| **old == item)) {
                    Some((_, old)) => Ok(old.clone()),
                    None => refuse_mask(item),
                }
            };
            edited.into_iter().enumerate().map(restore).collect()
        }
        (edited, _) => refuse_mask(edited),
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next();
    if items.next().is_none() { first } else { None }
}

fn refuse_mask<T: ToString>(value: T) -> anyhow::Result<T> {
    ensure!(
        !value.to_string().contains(MASK),
        "Nothing was saved, since it is unclear which secret a {MASK} stands for. Keep each masked value as it is and \
         where it is, or replace it whole. In a list that holds one, change one item at a time."
    );
    Ok(value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_put_back_only_where_its_place_is_certain() {
        let redactions = Redactions::from_iter(["first-secret", "second-secret"]);
        let stored = json!({"a": "first-secret", "plain": "", "list": [["x", "first-secret"], ["y", "second-secret"]]});
        let restore = |edited| restore_secrets(edited, &stored, &redactions).ok();
        let kept = [
            (json!({"a": MASK, "b": 1}), json!({"a": "first-secret", "b": 1})),
            (json!({"a": "new"}), json!({"a": "new"})),
            (json!({"list": [["y", MASK]]}), json!({"list": [["y", "second-secret"]]})),
            (json!({"list": [["y", MASK], ["x", MASK]]}), json!({"list": [stored["list"][1], stored["list"][0]]})),
            (json!({"list": [["z", MASK], ["y", MASK]]}), json!({"list": [["z", "first-secret"], stored["list"][1]]})),
        ];
        for (edited, expected) in kept {
            assert_eq!(restore(edited), Some(expected));
        }
        for unclear in [
            json!({"b": MASK}),
            json!({"plain": MASK}),
            json!({"a": format!("{MASK}!")}),
            json!({"list": [["z", MASK]]}),
        ] {
            assert_eq!(restore(unclear), None);
        }
    }
}
