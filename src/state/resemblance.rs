//! How alike items are by their words and embeddings, which needs no training.

use super::{State, words::Search};
use crate::{
    dataset::{ItemIx, Link},
    math::Tally,
};

impl State {
    /// The other items that `keep` takes, each with a squared cosine. Words that would take it past `budget` steps are
    /// passed over.
    pub fn resembling(&self, item: ItemIx, budget: usize, keep: impl Fn(ItemIx) -> bool) -> Vec<Link> {
        let (words, embeddings) = (&self.catalogue.words, &self.catalogue.embeddings);
        if words.of(item).is_empty() {
            return embeddings.resembling(item, keep);
        }
        Tally::lend(self.item_slots(), |sums| {
            let by_words = words.resembling(item, Search { items: self.counts.items, budget, keep: &keep }, sums);
            if !embeddings.has(item) {
                return by_words;
            }
            sums.add(by_words.into_iter().chain(embeddings.resembling(item, keep)));
            sums.drain().map(|sum| Link::new(sum.to, 0.5 * sum.weight)).collect()
        })
    }

    /// About how many other items have its words.
    pub fn crowd(&self, item: ItemIx) -> f32 {
        self.catalogue.words.crowd(item, self.counts.items)
    }
}
