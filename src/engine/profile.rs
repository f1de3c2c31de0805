//! Which traits of items a history leans toward.

use std::{cell::RefCell, sync::Mutex};

use super::{Engine, Person};
use crate::{
    math::Top,
    models::{Tally, strongest},
};

/// How many of the traits of a history draw other items.
const PROFILE: usize = 8;
/// Items that a profile may visit, strongest traits first.
const PROFILE_STEPS: usize = 100_000;
/// Every user keeps these, and a history of items with many attributes touches thousands of traits.
const MOST_MEANS: usize = 128;

thread_local! {
    static TRAIT_SUMS: RefCell<Tally> = RefCell::new(Tally::new(0));
}

/// Traits, each with how strongly it marks a history out, strongest first.
type Profile = Vec<(u32, f32)>;

/// With the edition of the catalogue that it holds for. A copy starts without one.
#[derive(Default)]
pub(super) struct KeptProfile(Mutex<Option<(u64, Profile)>>);

impl Clone for KeptProfile {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Engine {
    pub(super) fn profile_of(&self, person: &Person) -> Profile {
        let (user, edition) = (&person.user, self.catalogue.edition);
        if let Some((_, profile)) =
            user.profile.0.lock().ok().and_then(|kept| kept.clone()).filter(|kept| kept.0 == edition)
        {
            return profile;
        }
        let profile = self.profile(user.history().map(|(item, weight, _)| (item, weight)));
        _ = user.profile.0.lock().map(|mut kept| *kept = Some((edition, profile.clone())));
        profile
    }

    /// Of some weighted items.
    pub(super) fn profile(&self, items: impl Iterator<Item = (u32, f32)>) -> Profile {
        let catalogue = &self.catalogue;
        let mut top =
            Top::new(PROFILE, |a: &(u32, f32), b| catalogue.traits[a.0 as usize].cmp(&catalogue.traits[b.0 as usize]));
        TRAIT_SUMS.with_borrow_mut(|sums| {
            sums.reach(catalogue.traits.len());
            let mut count = 0.0;
            items.for_each(|(item, weight)| {
                sums.add(catalogue.items[item as usize].traits.iter().map(|&held| (held, weight)));
                count += 1.0;
            });
            for (held, sum) in
                sums.drain().filter(|&(held, sum)| sum != 0.0 && catalogue.holders[held as usize].len() > 1)
            {
                let rarity = (1.0 + self.counts.items as f32 / catalogue.holders[held as usize].len() as f32).ln();
                // Rounding keeps the order of adding from deciding a tie.
                let strength = (sum * 1024.0).round() / 1024.0 / (count + 1.0) * rarity;
                top.offer(strength.abs(), (held, strength));
            }
        });
        let mut steps = 0;
        let affordable = |&(held, _): &(u32, f32)| {
            let within = steps < PROFILE_STEPS;
            steps += catalogue.holders[held as usize].len();
            within
        };
        top.finish().into_iter().map(|(_, each)| each).filter(affordable).collect()
    }

    /// The shrunk mean of the items' values on each trait that they had at training: the largest few, in order of trait.
    pub(super) fn means_by_trait(&self, values: &[(u32, f32)]) -> Vec<(u32, f32)> {
        let described = &self.model.items.described;
        TRAIT_SUMS.with_borrow_mut(|sums| {
            // Each trait's count lies beside its sum.
            sums.reach(2 * described.vocabulary.shared.len());
            for &(item, value) in values {
                sums.add(
                    described.traits[item as usize].iter().flat_map(|held| [(2 * held, value), (2 * held + 1, 1.0)]),
                );
            }
            let sums: Vec<_> = sums.drain().collect();
            strongest(MOST_MEANS, sums.as_chunks().0.iter().map(|[sum, count]| (sum.0 / 2, sum.1 / (count.1 + 10.0))))
        })
    }
}
