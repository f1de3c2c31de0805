//! Finds items by title, for people.

use std::cmp::Reverse;

use super::State;
use crate::{
    dataset::ItemIx,
    domain::{Id, words::folded},
};

/// Items to look at under one hold of the lock.
const AT_A_TIME: usize = 10_000;

/// The better of two sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Found {
    closeness: Closeness,
    users: Reverse<usize>,
    pub item: Id,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Closeness {
    SameId,
    SameTitle,
    /// Such as `Heat (1995)` for `heat`.
    SameButForBrackets,
    SameStart,
    HasTheWords,
}

fn plain(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { folded(text).collect() }
}

impl State {
    /// Adds the item whose id is `text`, and those whose titles hold each of its words, whatever their case and accents.
    /// It looks at some items from `first` on, and returns where to go on.
    pub fn search_titles(&self, text: &str, first: usize, found: &mut Vec<Found>) -> Option<usize> {
        let (wanted, next) = (plain(text), self.item_slots().min(first + AT_A_TIME));
        let words = Vec::from_iter(wanted.split_whitespace());
        let matching = |index: ItemIx| {
            let (item, id) = (self.item(index), self.item_id(index));
            let title = plain(self.title(index).map_or("", |title| title));
            let closeness = match title.strip_prefix(&wanted) {
                _ if id.as_str() == text => Closeness::SameId,
                Some("") => Closeness::SameTitle,
                Some(rest) if rest.starts_with(" (") => Closeness::SameButForBrackets,
                Some(_) => Closeness::SameStart,
                None => words.iter().all(|word| title.contains(word)).then_some(Closeness::HasTheWords)?,
            };
            self.has_item(index).then(|| Found { closeness, users: Reverse(item.users()), item: id.clone() })
        };
        found.extend((first as u32..next as u32).map(ItemIx).filter_map(matching));
        (next < self.item_slots()).then_some(next)
    }
}
