//! Finds items by title, for people.

use super::State;
use crate::{dataset::ItemIx, domain::Id};

/// Items to look at under one hold of the lock.
const AT_A_TIME: usize = 10_000;

impl State {
    /// Adds the item whose id is `text`, then those whose titles hold each of its words in any case, up to `count`.
    /// It looks at some items from `first` on, which puts the most rated first, and returns where to go on.
    pub fn search_titles(&self, text: &str, first: usize, count: usize, found: &mut Vec<Id>) -> Option<usize> {
        let (id, lower) = (Id::trusted(text), text.to_lowercase());
        found.extend(self.find_item(&id).filter(|_| first == 0).map(|_| id.clone()));
        let (words, next): (Vec<_>, _) =
            (lower.split_whitespace().collect(), self.catalogue.items.len().min(first + AT_A_TIME));
        let matches = |item: &ItemIx| {
            let title = self.item(*item).title.as_ref().map(|title| title.to_lowercase());
            title.is_some_and(|title| words.iter().all(|word| title.contains(word))) && *self.item_id(*item) != id
        };
        let matching = (first as u32..next as u32).map(ItemIx).filter(matches);
        found.extend(matching.take(count.saturating_sub(found.len())).map(|item| self.item_id(item).clone()));
        (next < self.catalogue.items.len() && found.len() < count).then_some(next)
    }
}
