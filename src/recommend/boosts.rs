//! What each item's score is multiplied by: an operator's boosts, and the fading of what a user keeps ignoring.

use std::str::FromStr;

use super::{Condition, condition::malformed};
use crate::{dataset::ItemIx, domain::Invalid, state::State};

/// Of one boost, and of all that meet on one item.
const FACTORS: std::ops::RangeInclusive<f32> = 1e-6..=1e6;

/// `term*factor`.
#[derive(Debug, Clone, PartialEq)]
pub struct Boost {
    pub condition: Condition,
    factor: f32,
}

impl FromStr for Boost {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parts = text.rsplit_once('*').and_then(|(term, factor)| Some((term, factor.parse().ok()?)));
        let (term, factor) = parts
            .filter(|(_, factor)| FACTORS.contains(factor))
            .ok_or_else(|| malformed(text, "name:value*factor, with a factor from 0.000001 to 1000000"))?;
        Ok(Self { condition: term.parse()?, factor })
    }
}

pub(super) struct Factors {
    /// By item, or empty.
    boosts: Vec<f32>,
    /// In order of item.
    fadings: Vec<(ItemIx, f32)>,
    /// No item's is larger.
    pub most: f32,
}

impl Factors {
    pub fn new(state: &State, given: &[Boost], fadings: Vec<(ItemIx, f32)>) -> Self {
        let items = if given.is_empty() { 0 } else { state.item_slots() };
        let (mut boosts, mut last_boost, mut most) = (vec![1.0_f32; items], vec![usize::MAX; items], 1.0_f32);
        for (place, boost) in given.iter().enumerate() {
            for item in boost.condition.matching(state).map(ItemIx::get) {
                if std::mem::replace(&mut last_boost[item], place) != place {
                    boosts[item] = (boosts[item] * boost.factor).clamp(*FACTORS.start(), *FACTORS.end());
                    most = most.max(boosts[item]);
                }
            }
        }
        Self { boosts, fadings, most }
    }

    pub fn has_boosts(&self) -> bool {
        !self.boosts.is_empty()
    }

    #[inline(always)]
    pub fn boost(&self, item: ItemIx) -> f32 {
        self.boosts.get(item.get()).copied().unwrap_or(1.0)
    }

    #[inline(always)]
    pub fn of(&self, item: ItemIx) -> f32 {
        let fading = self.fadings.binary_search_by_key(&item, |(faded, _)| *faded);
        self.boost(item) * fading.map_or(1.0, |place| self.fadings[place].1)
    }
}
