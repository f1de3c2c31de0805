//! What items have in common by their attributes.

use std::cell::RefCell;

use crate::{
    dataset::{AttributeValue, Link},
    math::Top,
    models::Tally,
    state::AttributeIndex,
};

/// How many of a history's attribute values draw other items, and how many items they may visit.
const PROFILE: usize = 8;
const PROFILE_STEPS: usize = 100_000;
/// Of a value's items, for their mean score.
const MOST_SAMPLED: usize = 64;

thread_local! {
    static VALUE_SUMS: RefCell<Tally> = RefCell::new(Tally::new(0));
}

/// The attribute values that make items alike. Items go by slot.
#[derive(Default)]
pub(super) struct Content {
    pub index: AttributeIndex<u32>,
    /// Each slot's places in the index, in order of value, which is the same in every process.
    values_of: Vec<Box<[u32]>>,
    /// By place in the index: the logarithm of how many items have the value.
    commonness: Vec<f32>,
    /// Counts the changes to those.
    pub edition: u64,
}

impl Content {
    pub fn describe(&mut self, slot: u32, mut values: Vec<AttributeValue>) {
        values.sort_unstable();
        values.dedup();
        if !values.is_empty() || !self.values_of(slot).is_empty() {
            self.values_of.resize(self.values_of.len().max(slot as usize + 1), Box::default());
            let new = self.index.replace(slot, &self.values_of[slot as usize], &values);
            let old = std::mem::replace(&mut self.values_of[slot as usize], new);
            self.commonness.resize(self.index.places(), f32::INFINITY);
            for &value in old.iter().chain(&self.values_of[slot as usize]) {
                let holders = self.index.postings(value).len();
                self.commonness[value as usize] = if holders > 1 { (holders as f32).ln() } else { f32::INFINITY };
            }
        }
        self.edition += 1;
    }

    #[inline(always)]
    pub fn values_of(&self, slot: u32) -> &[u32] {
        self.values_of.get(slot as usize).map_or(&[], |values| values)
    }

    /// How much sharing a value says, in a catalogue of this many `items`. One that no other item has says nothing.
    pub fn rarity(&self, items: usize) -> impl Fn(u32) -> f32 + Copy {
        let most = (2.0 * items as f32).ln();
        move |value| (most - self.commonness[value as usize]).max(0.0)
    }

    /// The values that mark some weighted slots out, strongest first.
    pub fn profile(&self, slots: &[Link], items: usize) -> Vec<Link> {
        let mut top = Top::new(PROFILE, |a: &Link, b| self.index.value(a.to).cmp(self.index.value(b.to))).positive();
        VALUE_SUMS.with_borrow_mut(|sums| {
            sums.reach(self.index.places());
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

    /// Adds a profile's `weight`ed values to the scores of the items that have them. The slots from `unlinked` on, which
    /// no link leads to, also get a share of what their values' other items have.
    pub fn spread(&self, profile: &[Link], weight: f32, unlinked: usize, scores: &mut [f32]) {
        let split = |value: &Link| {
            let postings = self.index.postings(value.to);
            postings.split_at(postings.partition_point(|&slot| (slot as usize) < unlinked))
        };
        let inherited = |value| match split(value) {
            (_, []) => 0.0,
            (old, _) => {
                let sample = old.iter().step_by(1 + old.len() / MOST_SAMPLED);
                sample.clone().map(|&slot| scores[slot as usize]).sum::<f32>() / (sample.len() as f32 + 1.0)
            }
        };
        let inherited: Vec<f32> = profile.iter().map(inherited).collect();
        for (value, inherited) in profile.iter().zip(inherited) {
            self.index.postings(value.to).iter().for_each(|&slot| scores[slot as usize] += weight * value.weight);
            split(value)
                .1
                .iter()
                .for_each(|&slot| scores[slot as usize] += inherited / self.values_of(slot).len() as f32);
        }
    }
}
