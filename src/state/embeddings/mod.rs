//! The vectors that users' own models gave their items, at a byte for each number.

mod cells;

use crate::{
    dataset::{ItemIx, Link},
    domain::{AttributeMap, Id, embedding_of},
    math::{prefetch, vectorized},
};
use cells::Cells;

/// A search compares this many embeddings, or all if there are no more.
const MOST_COMPARED: usize = 16_384;
/// Comparing one costs as much as passing over this many that a filter leaves out.
const COMPARING_COST: usize = 16;
/// How many places ahead an embedding is asked for from memory.
const AHEAD: usize = 4;
const UNIT: f32 = 65_536.0;

#[derive(Default)]
pub(super) struct Embeddings {
    /// As far as any item has one.
    by_item: Vec<Option<Embedding>>,
    count: usize,
    /// Of all their directions, in [`UNIT`]s.
    sum: Vec<i64>,
    /// Kept from well before a search needs them, since making them for that many would hold up every reader.
    cells: Option<Cells>,
}

#[derive(Clone, PartialEq)]
struct Embedding {
    numbers: Box<[i8]>,
    /// One over the length.
    scale: f32,
    /// Follows from the item's id, and is as good as random.
    lot: i64,
}

#[inline(always)]
fn product(a: &[i8], b: &[i8]) -> f32 {
    a.iter().zip(b).fold(0_i32, |sum, (&a, &b)| sum.wrapping_add(i32::from(a) * i32::from(b))) as f32
}

impl Embedding {
    /// `None` for one of zeros, which has no direction.
    fn of(id: &Id, attributes: &AttributeMap) -> Option<Self> {
        let given = embedding_of(attributes)?.iter().filter_map(|number| number.as_f64());
        let largest = given.clone().map(f64::abs).fold(0.0, f64::max);
        let numbers: Box<[i8]> = given.map(|number| (number / largest * 127.0).round() as i8).collect();
        (largest > 0.0).then(|| Self { scale: product(&numbers, &numbers).sqrt().recip(), numbers, lot: id.digest().0 })
    }

    #[inline(always)]
    fn cosine(&self, other: &Self) -> f32 {
        product(&self.numbers, &other.numbers) * self.scale * other.scale
    }

    fn add_to(&self, sum: &mut Vec<i64>, sign: i64) {
        sum.resize(sum.len().max(self.numbers.len()), 0);
        for (sum, &number) in sum.iter_mut().zip(&self.numbers) {
            *sum += sign * (UNIT * self.scale * f32::from(number)) as i64;
        }
    }
}

/// Those of a list by item that are there.
fn present(by_item: &[Option<Embedding>]) -> impl Iterator<Item = (ItemIx, &Embedding)> {
    (0..).zip(by_item).filter_map(|(item, embedding)| Some((ItemIx(item), embedding.as_ref()?)))
}

impl Embeddings {
    pub fn describe(&mut self, item: ItemIx, id: &Id, attributes: &AttributeMap) {
        let new = Embedding::of(id, attributes);
        if new.as_ref() == self.of(item) {
            return;
        }
        self.remove(item);
        let Some(new) = new else { return };
        new.add_to(&mut self.sum, 1);
        self.by_item.resize(self.by_item.len().max(item.get() + 1), None);
        (self.by_item[item.get()], self.count) = (Some(new), self.count + 1);
        if let Some(cells) = &mut self.cells {
            cells.add(item, &self.by_item);
        }
    }

    pub fn remove(&mut self, item: ItemIx) {
        let Some(old) = self.by_item.get_mut(item.get()).and_then(Option::take) else { return };
        old.add_to(&mut self.sum, -1);
        self.count -= 1;
        if let Some(cells) = &mut self.cells {
            cells.remove(item, &old, &self.by_item);
        }
    }

    /// Must come between a change and a search. It is apart so that a load sorts them into cells once, on all cores.
    pub fn index(&mut self) {
        if self.count > cells::PIVOTS {
            self.cells.get_or_insert_with(|| Cells::new(&self.by_item));
        }
    }

    #[inline(always)]
    fn of(&self, item: ItemIx) -> Option<&Embedding> {
        self.by_item.get(item.get())?.as_ref()
    }

    pub fn are_many(&self) -> bool {
        self.count > MOST_COMPARED / 4
    }

    pub fn has(&self, item: ItemIx) -> bool {
        self.of(item).is_some()
    }

    /// Of the items that `keep` takes, those that are worth comparing with `own`.
    fn near(&self, own: &Embedding, keep: impl Fn(ItemIx) -> bool) -> Vec<ItemIx> {
        let Some(cells) = self.cells.as_ref().filter(|_| self.count > MOST_COMPARED) else {
            return present(&self.by_item).map(|(item, _)| item).filter(|&item| keep(item)).collect();
        };
        let (mut near, mut met) = (Vec::new(), 0);
        for members in cells.nearest_first(own) {
            met += members.len();
            near.extend(members.filter(|&item| keep(item)));
            if near.len() + (met - near.len()) / COMPARING_COST >= MOST_COMPARED {
                break;
            }
        }
        near
    }

    /// Squares of how far each cosine is above the item's mean one, since some models make all things alike.
    pub fn resembling(&self, item: ItemIx, keep: impl Fn(ItemIx) -> bool) -> Vec<Link> {
        let Some(own) = self.of(item) else { return Vec::new() };
        let with_all: f32 = self.sum.iter().zip(&own.numbers).map(|(&sum, &own)| sum as f32 * f32::from(own)).sum();
        let usual = ((with_all * own.scale / UNIT - 1.0) / (self.count + 1) as f32).clamp(0.0, 0.99);
        let near = self.near(own, |other| other != item && keep(other));
        let near = Vec::from_iter(near.into_iter().filter_map(|other| Some((other, self.of(other)?))));
        let mut found = Vec::new();
        vectorized(
            #[inline(always)]
            || {
                for (place, &(other, embedding)) in near.iter().enumerate() {
                    near.get(place + AHEAD).inspect(|(_, ahead)| prefetch(&ahead.numbers));
                    let excess = own.cosine(embedding) - usual;
                    if excess > 0.0 && embedding.numbers.len() == own.numbers.len() {
                        found.push(Link::new(other.0, (excess / (1.0 - usual)).powi(2)));
                    }
                }
            },
        );
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{domain::EMBEDDING, math::Seed};

    #[test]
    fn a_search_of_some_cells_finds_the_nearest_and_those_that_a_narrow_filter_keeps() {
        let (mut random, mut embeddings, count) =
            (Seed::new(1).random(), Embeddings::default(), 3 * MOST_COMPARED as u32);
        for item in 0..count {
            let numbers = Vec::from_iter((0..12).map(|_| random.normal()));
            let attributes = AttributeMap::from_iter([(EMBEDDING.into(), numbers.into())]);
            embeddings.describe(ItemIx(item), &Id::trusted(&item.to_string()), &attributes);
        }
        let best = |embeddings: &Embeddings, one_in: u32| {
            let mut found = embeddings.resembling(ItemIx(0), |other| other.0.is_multiple_of(one_in));
            found.sort_by(|one, other| other.weight.total_cmp(&one.weight));
            found[..20].to_vec()
        };
        let exact = [1, 500].map(|one_in| best(&embeddings, one_in));
        embeddings.index();
        assert_eq!([1, 500].map(|one_in| best(&embeddings, one_in)), exact);
        assert!(embeddings.near(embeddings.of(ItemIx(0)).unwrap(), |_| true).len() < MOST_COMPARED + 500);
    }
}
