//! Gathers each user's and item's attributes from all the rows and files that mention them.

use std::cmp::Reverse;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Result, Row, unreadable};
use crate::{
    domain::{AVAILABLE, AttributeMap, Edit, Entity, Id, Limits, Patch, TITLE, quoted, values_of},
    spool::{Span, Spool},
};

const TAGS: &str = "tags";

#[derive(Default)]
pub struct Catalogue {
    spool: Spool,
    mentions: Vec<(Entity, Id, Span)>,
}

/// What one row says about a user or an item.
#[derive(Serialize, Deserialize)]
enum Mention<Map> {
    Attributes(Map),
    Tag(String),
}

impl Catalogue {
    /// Keeps attributes and tags for [`Self::into_edits`], and hands any other edit back.
    pub fn absorb(&mut self, row: Row) -> Result<Option<Edit>> {
        let mut keep = |entity, id, mention| {
            self.spool.put(&mention).map(|span| self.mentions.push((entity, id, span))).map_err(unreadable)
        };
        match row {
            Row::Edit(Edit::Describe { entity, id, ref patch, .. }) => {
                keep(entity, id, Mention::Attributes(patch.as_map()))?
            }
            Row::Edit(edit) => return Ok(Some(edit)),
            Row::Tagging { user, item, tag } if !tag.is_empty() => {
                keep(Entity::User, user, Mention::Tag(tag.clone()))?;
                keep(Entity::Item, item, Mention::Tag(tag))?;
            }
            Row::Tagging { .. } | Row::LeftOut(_) => {}
        }
        Ok(None)
    }

    /// Passes on one edit for each user and item.
    pub fn into_edits(mut self, limits: &Limits, mut take: impl FnMut(Edit) -> Result<()>) -> Result<()> {
        self.mentions.sort_unstable();
        self.mentions.chunk_by(|one, next| (one.0, &one.1) == (next.0, &next.1)).try_for_each(|mentions| {
            let (entity, id, _) = mentions[0].clone();
            let mentions = mentions.iter().map(|&(.., span)| self.spool.get(span).map_err(unreadable));
            let patch = Patch::new(gather(mentions, limits)?, limits)
                .map_err(|error| error.at(format_args!("{} {}", entity.name(), quoted(id.as_str()))))?;
            take(Edit::Describe { entity, id, patch, replace: false })
        })
    }
}

fn gather(mentions: impl Iterator<Item = Result<Mention<AttributeMap>>>, limits: &Limits) -> Result<AttributeMap> {
    let (mut map, mut tags, mut united) = (AttributeMap::new(), Vec::new(), HashSet::default());
    for mention in mentions {
        match mention? {
            Mention::Attributes(first) if map.is_empty() => map = first,
            Mention::Attributes(further) => {
                united.extend(further.keys().cloned());
                further.into_iter().for_each(|(name, value)| unite(&mut map, &name, value));
            }
            Mention::Tag(tag) => tags.push(tag),
        }
    }
    if !tags.is_empty() {
        tags.sort_unstable();
        let mut used: Vec<_> = tags.chunk_by(String::eq).map(|uses| (Reverse(uses.len()), &uses[0])).collect();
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
    Ok(map)
}

/// Gives an attribute a further value, which makes it a list. The title and `available` keep only their last.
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
