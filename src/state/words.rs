//! Which items have each word in their title or description, and how alike that makes them: the cosine of TF-IDF vectors.
//!
//! A word's commonness moves in whole steps. So each item's length can be kept exact as the catalogue changes, and the
//! order of the changes cannot matter.

use smol_str::SmolStr;

use crate::{
    dataset::{ItemIx, Link, Register},
    domain::{AttributeMap, DESCRIPTION, TITLE, values_of, words},
    math::Tally,
};

/// Of an item's different words, title first.
const MOST_WORDS: usize = 64;
const STEPS_PER_DOUBLING: f32 = 4.0;

#[derive(Default)]
pub(super) struct Words {
    words: Register<SmolStr>,
    /// For each word, its items in order.
    postings: Vec<Vec<ItemIx>>,
    /// By item, as far as any has words.
    items: Vec<Wording>,
}

#[derive(Default)]
struct Wording {
    /// In order of word.
    places: Box<[u32]>,
    /// The sum of their commonness, and of its square.
    sum: i32,
    squares: i32,
}

fn commonness(items: usize) -> i32 {
    (STEPS_PER_DOUBLING * (items.max(1) as f32).log2()) as i32
}

/// The commonness at which a word would say nothing, in a catalogue of this many items.
fn ceiling(items: usize) -> i32 {
    commonness(items) + 2
}

impl Wording {
    fn count(&mut self, commonness: i32, sign: i32) {
        self.sum += sign * commonness;
        self.squares += sign * commonness * commonness;
    }

    fn squared_length(&self, ceiling: i32) -> f32 {
        (self.places.len() as i32 * ceiling * ceiling - 2 * ceiling * self.sum + self.squares) as f32
    }
}

impl Words {
    pub fn describe(&mut self, item: ItemIx, attributes: &AttributeMap) {
        let texts = [TITLE, DESCRIPTION].into_iter().filter_map(|name| attributes.get(name)).flat_map(values_of);
        let mut new = std::collections::BTreeSet::new();
        for word in texts.filter_map(|text| text.as_str()).flat_map(words::split) {
            if new.insert(word) && new.len() == MOST_WORDS {
                break;
            }
        }
        if self.of(item).iter().map(|&place| &self.words[place as usize]).eq(&new) {
            return;
        }
        self.items.resize_with(self.items.len().max(item.get() + 1), Wording::default);
        std::mem::take(&mut self.items[item.get()]).places.iter().for_each(|&place| self.remove(item, place));
        self.items[item.get()].places = new.iter().map(|word| self.add(item, word)).collect();
    }

    fn add(&mut self, item: ItemIx, word: &SmolStr) -> u32 {
        let place = self.words.add(word);
        self.postings.resize_with(self.words.len(), Vec::new);
        let frequency = self.postings[place as usize].len();
        self.recount(place, frequency, frequency + 1);
        self.items[item.get()].count(commonness(frequency + 1), 1);
        let postings = &mut self.postings[place as usize];
        postings.insert(postings.partition_point(|&other| other < item), item);
        place
    }

    fn remove(&mut self, item: ItemIx, place: u32) {
        let postings = &mut self.postings[place as usize];
        postings.remove(postings.partition_point(|&other| other < item));
        let frequency = postings.len();
        self.recount(place, frequency + 1, frequency);
        if frequency == 0 {
            self.words.remove(place);
        }
    }

    fn recount(&mut self, place: u32, frequency_before: usize, frequency: usize) {
        let (before, now) = (commonness(frequency_before), commonness(frequency));
        for other in self.postings[place as usize].iter().take_while(|_| before != now) {
            self.items[other.get()].count(before, -1);
            self.items[other.get()].count(now, 1);
        }
    }

    pub fn of(&self, item: ItemIx) -> &[u32] {
        self.items.get(item.get()).map_or(&[], |wording| &wording.places)
    }

    /// Each word's items and its share of the item's squared length, in a catalogue of this many `items`.
    fn shares(&self, item: ItemIx, items: usize) -> impl Iterator<Item = (&[ItemIx], f32)> {
        let ceiling = ceiling(items);
        self.of(item).iter().map(move |&place| {
            let postings = &self.postings[place as usize][..];
            let squared_rarity = (ceiling - commonness(postings.len())).pow(2) as f32;
            (postings, squared_rarity / self.items[item.get()].squared_length(ceiling))
        })
    }

    /// The squared cosines with those other items that `keep` takes. It follows the rarest words, for `budget` steps.
    pub fn resembling(
        &self,
        item: ItemIx,
        Search { items, mut budget, keep }: Search<impl Fn(ItemIx) -> bool>,
        sums: &mut Tally,
    ) -> Vec<Link> {
        let mut shares: Vec<_> = self.shares(item, items).collect();
        shares.sort_by_key(|(postings, _)| postings.len());
        for (postings, share) in shares {
            let Some(left) = budget.checked_sub(postings.len()) else { break };
            budget = left;
            sums.add(postings.iter().filter(|&&other| keep(other)).map(|other| Link::new(other.0, share)));
        }
        let ceiling = ceiling(items);
        let length = |item: u32| self.items[item as usize].squared_length(ceiling);
        let others = sums.drain().filter(|sum| sum.to != item.0);
        others.map(|sum| Link::new(sum.to, sum.weight.powi(2) * length(item.0) / length(sum.to))).collect()
    }

    /// About how many other items have its words.
    pub fn crowd(&self, item: ItemIx, items: usize) -> f32 {
        self.shares(item, items).map(|(postings, share)| share * (postings.len() - 1) as f32).sum()
    }
}

pub(super) struct Search<F> {
    /// The size of the catalogue.
    pub items: usize,
    pub budget: usize,
    pub keep: F,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Seed;

    #[test]
    fn a_history_of_changes_gives_the_cosines_that_a_fresh_index_would() {
        let (mut random, mut changed, mut titles) = (Seed::new(1).random(), Words::default(), vec![String::new(); 40]);
        let titled = |title: &str| AttributeMap::from_iter([(TITLE.into(), title.into())]);
        for _ in 0..2000 {
            let item = random.below(titles.len());
            titles[item] = (0..random.below(5)).map(|_| format!("w{} ", random.below(30))).collect();
            changed.describe(ItemIx(item as u32), &titled(&titles[item]));
        }
        let mut fresh = Words::default();
        (0..).zip(&titles).for_each(|(item, title)| fresh.describe(ItemIx(item), &titled(title)));
        for item in (0..40).map(ItemIx) {
            let search = || Search { items: 40, budget: 1000, keep: |_| true };
            let [one, other] = [&changed, &fresh].map(|words| words.resembling(item, search(), &mut Tally::new(40)));
            assert_eq!(one, other);
            assert!(one.iter().all(|link| link.weight > 0.0 && link.weight < 1.0001));
        }
    }
}
