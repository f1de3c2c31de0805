//! The vectors that users' own models gave their items, at a byte for each number.

use std::collections::BTreeMap;

use crate::{
    dataset::{ItemIx, Link},
    domain::{AttributeMap, embedding_of},
    math::vectorized,
};

#[derive(Default)]
pub(super) struct Embeddings {
    by_item: BTreeMap<ItemIx, Embedding>,
    /// Of all their directions, in [`UNIT`]s.
    sum: Vec<i64>,
}

const UNIT: f32 = 65_536.0;

struct Embedding {
    numbers: Box<[i8]>,
    /// One over the length.
    scale: f32,
}

#[inline(always)]
fn product(a: &[i8], b: &[i8]) -> f32 {
    a.iter().zip(b).fold(0_i32, |sum, (&a, &b)| sum.wrapping_add(i32::from(a) * i32::from(b))) as f32
}

impl Embedding {
    /// `None` for one of zeros, which has no direction.
    fn of(attributes: &AttributeMap) -> Option<Self> {
        let given = embedding_of(attributes)?.iter().filter_map(|number| number.as_f64());
        let largest = given.clone().map(f64::abs).fold(0.0, f64::max);
        let numbers: Box<[i8]> = given.map(|number| (number / largest * 127.0).round() as i8).collect();
        (largest > 0.0).then(|| Self { scale: product(&numbers, &numbers).sqrt().recip(), numbers })
    }

    fn add_to(&self, sum: &mut Vec<i64>, sign: i64) {
        sum.resize(sum.len().max(self.numbers.len()), 0);
        for (sum, &number) in sum.iter_mut().zip(&self.numbers) {
            *sum += sign * (UNIT * self.scale * f32::from(number)) as i64;
        }
    }
}

impl Embeddings {
    pub fn describe(&mut self, item: ItemIx, attributes: &AttributeMap) {
        self.by_item.remove(&item).inspect(|old| old.add_to(&mut self.sum, -1));
        if let Some(new) = Embedding::of(attributes) {
            new.add_to(&mut self.sum, 1);
            self.by_item.insert(item, new);
        }
    }

    pub fn count(&self) -> usize {
        self.by_item.len()
    }

    pub fn has(&self, item: ItemIx) -> bool {
        self.by_item.contains_key(&item)
    }

    /// Squares of how far each cosine is above the item's mean one, since some models make all things alike.
    pub fn resembling(&self, item: ItemIx, keep: impl Fn(ItemIx) -> bool) -> Vec<Link> {
        let Some(own) = self.by_item.get(&item) else { return Vec::new() };
        let with_all: f32 = self.sum.iter().zip(&own.numbers).map(|(&sum, &own)| sum as f32 * f32::from(own)).sum();
        let usual = ((with_all * own.scale / UNIT - 1.0) / (self.by_item.len() + 1) as f32).clamp(0.0, 0.99);
        let mut found = Vec::new();
        vectorized(
            #[inline(always)]
            || {
                for (&other, embedding) in &self.by_item {
                    if other != item && keep(other) && embedding.numbers.len() == own.numbers.len() {
                        let excess = product(&own.numbers, &embedding.numbers) * own.scale * embedding.scale - usual;
                        found.extend((excess > 0.0).then(|| Link::new(other.0, (excess / (1.0 - usual)).powi(2))));
                    }
                }
            },
        );
        found
    }
}
