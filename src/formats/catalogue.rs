//! Gathers each user's and item's attributes from all the rows and files that mention them.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::Result;
use crate::domain::{AVAILABLE, AttributeMap, Edit, Entity, Id, Limits, Patch, TITLE, quoted, values_of};

/// One row of a file or an upload.
#[derive(Debug)]
pub enum Row {
    Edit(Edit),
    /// A [`Catalogue`] turns these into attributes.
    Tagging {
        user: Id,
        item: Id,
        tag: String,
    },
}

const TAGS: &str = "tags";

#[derive(Default)]
pub struct Catalogue {
    users: BTreeMap<Id, Entry>,
    items: BTreeMap<Id, Entry>,
    /// Each tag's number.
    tags: HashMap<String, u32>,
}

#[derive(Default)]
struct Entry {
    /// One JSON object for each row, which takes a tenth of the room of a map.
    rows: Vec<u8>,
    /// One for each use.
    tags: Vec<u32>,
}

impl Catalogue {
    /// Keeps attributes and tags for [`Self::into_edits`], and hands any other row back.
    pub fn absorb(&mut self, row: Row) -> Option<Edit> {
        match row {
            Row::Edit(Edit::Describe { entity, id, patch, .. }) => {
                let entries = if entity == Entity::User { &mut self.users } else { &mut self.items };
                entries.entry(id).or_default().rows.extend(Value::from(patch.as_map().clone()).to_string().bytes());
            }
            Row::Edit(edit) => return Some(edit),
            Row::Tagging { tag, .. } if tag.is_empty() => {}
            Row::Tagging { user, item, tag } => {
                let next = self.tags.len() as u32;
                let tag = *self.tags.entry(tag).or_insert(next);
                self.users.entry(user).or_default().tags.push(tag);
                self.items.entry(item).or_default().tags.push(tag);
            }
        }
        None
    }

    /// One edit for each user and item.
    pub fn into_edits(self, limits: &Limits) -> impl Iterator<Item = Result<Edit>> {
        let mut tags = vec![String::new(); self.tags.len()];
        self.tags.into_iter().for_each(|(tag, number)| tags[number as usize] = tag);
        let sides = [(Entity::User, self.users), (Entity::Item, self.items)];
        let entries = sides.into_iter().flat_map(|(entity, side)| side.into_iter().map(move |entry| (entity, entry)));
        entries.map(move |(entity, (id, entry))| {
            let patch = Patch::new(entry.attributes(&tags, limits), limits)
                .map_err(|error| error.at(format_args!("{} {}", entity.name(), quoted(id.as_str()))))?;
            Ok(Edit::Describe { entity, id, patch, replace: false })
        })
    }
}

impl Entry {
    fn attributes(mut self, tags: &[String], limits: &Limits) -> AttributeMap {
        let mut rows = serde_json::Deserializer::from_slice(&self.rows).into_iter::<AttributeMap>().flatten();
        let mut map = rows.next().unwrap_or_default();
        let mut united = HashSet::default();
        for (name, value) in rows.flatten() {
            unite(&mut map, &name, value);
            united.insert(name);
        }
        if !self.tags.is_empty() {
            self.tags.sort_unstable();
            let mut used: Vec<_> =
                self.tags.chunk_by(u32::eq).map(|uses| (Reverse(uses.len()), &tags[uses[0] as usize])).collect();
            used.sort_unstable();
            // Tags take half of the room that is left, so that the other attributes can still grow.
            let values: usize = map.values().map(|value| values_of(value).len().max(1)).sum();
            let mut bytes = limits.attribute_bytes.saturating_sub(Value::from(map.clone()).to_string().len()) / 2;
            let fits = |tag: &Value| bytes.checked_sub(tag.to_string().len() + 1).map(|left| bytes = left).is_some();
            let kept = used.into_iter().map(|(_, tag)| Value::from(tag.as_str())).filter(fits);
            unite(&mut map, TAGS, kept.take(limits.attribute_values.saturating_sub(values) / 2).collect());
            united.insert(TAGS.to_owned());
        }
        for name in united {
            if let Some(Value::Array(members)) = map.get_mut(&name) {
                let mut seen = HashSet::default();
                members.retain(|member| seen.insert(member.clone()));
            }
        }
        map
    }
}

/// Gives an attribute a further value, which makes it a list. There is only one title, though: the last.
pub(super) fn unite(map: &mut AttributeMap, name: &str, value: Value) {
    match map.get_mut(name) {
        Some(held) if *held == value => {}
        Some(held) if !held.is_null() && !value.is_null() && ![TITLE, AVAILABLE].contains(&name) => {
            let mut members = match held.take() {
                Value::Array(members) => members,
                lone => vec![lone],
            };
            members.extend_from_slice(values_of(&value));
            *held = members.into();
        }
        _ => drop(map.insert(name.to_owned(), value)),
    }
}
