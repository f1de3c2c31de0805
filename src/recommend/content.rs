//! What items have in common by their attributes.

use super::sums::Sums;
use crate::{
    dataset::{AttributeValue, Link, NO_INDEX},
    math::{Top, prefetch_at},
    models::{Ranker, Tally},
    state::AttributeIndex,
};

/// How many of a history's attribute values draw other items, and how many items they may visit.
const PROFILE: usize = 8;
const PROFILE_STEPS: usize = 100_000;
/// Of a value's items, for their mean score.
const MOST_SAMPLED: usize = 64;
/// How many of a value's items it draws from each part of the tail.
const MOST_DRAWN: usize = 32;

/// The attribute values that make items alike. Items go by slot.
#[derive(Default)]
pub(super) struct Content {
    pub index: AttributeIndex<u32>,
    /// Each slot's places in the index, in order of value, which is the same in every process.
    values_of: Vec<Box<[u32]>>,
    /// By place in the index: the logarithm of how many items have the value.
    commonness: Vec<f32>,
    /// The same way: its place in the ranker's vocabulary, or `NO_INDEX`.
    trained: Vec<u32>,
}

impl Content {
    pub fn describe(&mut self, slot: u32, mut values: Vec<AttributeValue>, ranker: &Ranker) {
        values.sort_unstable();
        values.dedup();
        if !values.is_empty() || !self.values_of(slot).is_empty() {
            self.values_of.resize(self.values_of.len().max(slot as usize + 1), Box::default());
            let new = self.index.replace(slot, &self.values_of[slot as usize], &values);
            let old = std::mem::replace(&mut self.values_of[slot as usize], new);
            self.commonness.resize(self.index.places(), f32::INFINITY);
            for &value in old.iter().chain(&self.values_of[slot as usize]) {
                let frequency = self.index.postings(value).len();
                self.commonness[value as usize] = if frequency > 1 { (frequency as f32).ln() } else { f32::INFINITY };
            }
            self.trained.resize(self.index.places(), NO_INDEX);
            for (&place, value) in self.values_of[slot as usize].iter().zip(&values) {
                if self.index.postings(place).len() == 1 {
                    self.trained[place as usize] = ranker.item_vocabulary.shared.find(value).unwrap_or(NO_INDEX);
                }
            }
        }
    }

    #[inline(always)]
    pub fn values_of(&self, slot: u32) -> &[u32] {
        self.values_of.get(slot as usize).map_or(&[], |values| values)
    }

    /// The places in the ranker's vocabulary of the slot's values.
    pub fn trained_values(&self, slot: u32) -> Vec<u32> {
        self.values_of(slot)
            .iter()
            .map(|&value| self.trained[value as usize])
            .filter(|&place| place != NO_INDEX)
            .collect()
    }

    /// How much sharing a value says, in a catalogue of this many `items`. One that no other item has says nothing.
    pub fn rarity(&self, items: usize) -> impl Fn(u32) -> f32 + Copy {
        let most = (2.0 * items as f32).ln();
        move |value| (most - self.commonness[value as usize]).max(0.0)
    }

    /// The values that mark some weighted slots out, strongest first.
    pub fn profile(&self, slots: &[Link], items: usize) -> Vec<Link> {
        let mut top = Top::new(PROFILE, |a: &Link, b| self.index.value(a.to).cmp(self.index.value(b.to))).positive();
        Tally::lend(self.index.places(), |sums| {
            for slot in slots {
                sums.add(self.values_of(slot.to).iter().map(|&value| Link::new(value, slot.weight)));
            }
            let rarity = self.rarity(items);
            for sum in sums.drain() {
                // Rounding keeps the order of adding from deciding a tie.
                let share = (sum.weight * 1024.0).round() / 1024.0 / (slots.len() + 1) as f32;
                let strength = share * rarity(sum.to);
                top.offer(strength.abs(), Link::new(sum.to, strength));
            }
        });
        let mut steps = 0;
        let affordable = |value: &Link| {
            let before = steps;
            steps += self.index.postings(value.to).len();
            before < PROFILE_STEPS
        };
        top.finish().into_iter().map(|(_, value)| value).filter(affordable).collect()
    }

    /// For each of a profile's values, the mean `score` of its items that links lead to. Its other items inherit that.
    pub fn inherited(&self, profile: &[Link], ranker: &Ranker, score: impl Fn(u32) -> f32) -> Vec<f32> {
        let mean = |value: &Link| match split(self.index.postings(value.to), ranker.together.reach()) {
            (_, []) => 0.0,
            (linked, _) => {
                let (stride, mut sum) = (1 + linked.len() / MOST_SAMPLED, 0.0);
                (0..linked.len()).step_by(stride).for_each(|place| prefetch_at(linked, place));
                for place in 0..linked.len().div_ceil(stride) {
                    sum += score(linked[place * stride]);
                }
                sum / (linked.len().div_ceil(stride) as f32 + 1.0)
            }
        };
        profile.iter().map(mean).collect()
    }

    /// Adds a profile's `weight`ed values to the sums of the items that have them, with what is `inherited`.
    pub fn spread(&self, profile: &[Link], weight: f32, inherited: &[f32], ranker: &Ranker, sums: &mut Sums) {
        if sums.head.len() < self.values_of.len() {
            sums.tail.reserve(2 * MOST_DRAWN * profile.len());
        }
        for (place, value) in profile.iter().enumerate() {
            let (head, tail) = split(self.index.postings(value.to), sums.head.len());
            let (trained, newer) = split(tail, ranker.items.len());
            let (linked, unlinked) = split(trained, ranker.together.reach());
            // The most used come first. Newer items have no order that all processes share, so it is all of them or none.
            let [linked, unlinked] = [linked, unlinked].map(|slots| &slots[..slots.len().min(MOST_DRAWN)]);
            let newer = if newer.len() <= 8 * MOST_DRAWN { newer } else { &[] };
            let (amount, in_head) = (weight * value.weight, &mut sums.head[..]);
            for &slot in head {
                in_head[slot as usize] += amount;
            }
            [linked, unlinked, newer].into_iter().flatten().for_each(|&slot| sums.add(slot, amount));
            if let Some(inherited) = inherited.get(place) {
                let heirs = [split(head, ranker.together.reach()).1, unlinked, newer].into_iter().flatten();
                heirs.for_each(|&slot| sums.add(slot, inherited / self.values_of(slot).len() as f32));
            }
        }
    }
}

/// The slots before `slot`, and those from it on.
fn split(slots: &[u32], slot: usize) -> (&[u32], &[u32]) {
    slots.split_at(slots.partition_point(|&other| (other as usize) < slot))
}
