//! What each item's score is multiplied by: an operator's boosts, and the fading of what a user keeps ignoring.

use std::str::FromStr;

use fixedbitset::FixedBitSet;

use super::{Condition, condition::malformed, matches::Matches};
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
    /// Each with its items.
    boosts: Vec<(FixedBitSet, f32)>,
    /// The items that some boost raises.
    pub raised: Option<FixedBitSet>,
    /// In order of item.
    fadings: Vec<(ItemIx, f32)>,
    /// No item's is larger.
    pub most: f32,
}

impl Factors {
    pub fn new(state: &State, matches: &Matches, given: &[Boost], fadings: Vec<(ItemIx, f32)>) -> Self {
        let boosts = Vec::from_iter(given.iter().map(|boost| (matches.any(state, [&boost.condition]), boost.factor)));
        let raising = boosts.iter().filter(|(_, factor)| *factor > 1.0);
        let raised = raising.clone().map(|(items, _)| items.clone()).reduce(|all, items| &all | &items);
        let most = raising.fold(1.0, |most, (_, factor)| times(most, *factor));
        Self { boosts, raised, fadings, most }
    }

    pub fn has_boosts(&self) -> bool {
        !self.boosts.is_empty()
    }

    #[inline(always)]
    pub fn boost(&self, item: ItemIx) -> f32 {
        self.boosts
            .iter()
            .filter(|(items, _)| items.contains(item.get()))
            .fold(1.0, |boost, (_, factor)| times(boost, *factor))
    }

    #[inline(always)]
    pub fn of(&self, item: ItemIx) -> f32 {
        let fading = self.fadings.binary_search_by_key(&item, |(faded, _)| *faded);
        self.boost(item) * fading.map_or(1.0, |place| self.fadings[place].1)
    }
}

fn times(boost: f32, factor: f32) -> f32 {
    (boost * factor).clamp(*FACTORS.start(), *FACTORS.end())
}
