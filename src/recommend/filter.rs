//! Which items a list may hold.

use std::{collections::BTreeMap, str::FromStr};

use smol_str::SmolStr;

use super::{Condition, Eligible, condition::malformed, eligible::set_of, matches::Matches};
use crate::{
    domain::{Id, Invalid},
    state::State,
};

/// `name:count`: the most items that may share a value of an attribute.
#[derive(Debug, Clone, PartialEq)]
pub struct Cap {
    pub name: SmolStr,
    pub most: usize,
}

#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// An item needs one of the conditions on each attribute.
    pub with: Vec<Condition>,
    /// The same again, so that a request can narrow its scenario but not widen it.
    pub also_with: Vec<Condition>,
    pub without: Vec<Condition>,
    pub exclude: Vec<Id>,
    /// If given, nothing else.
    pub candidates: Option<Vec<Id>>,
    pub caps: Vec<Cap>,
}

impl FromStr for Cap {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let cap =
            text.rsplit_once(':').and_then(|(name, most)| Some(Self { name: name.into(), most: most.parse().ok()? }));
        cap.filter(|cap| cap.most > 0 && !cap.name.is_empty())
            .ok_or_else(|| malformed(text, "name:count, with a count of 1 or more"))
    }
}

impl Filter {
    /// The items that are available and pass.
    pub(super) fn eligible(&self, state: &State, matches: &Matches) -> Eligible {
        let (mut eligible, find) = (Eligible::available(state), |id| state.find_item(id));
        for conditions in [&self.with, &self.also_with] {
            let mut by_name: BTreeMap<&str, Vec<&Condition>> = BTreeMap::new();
            for condition in conditions.iter().filter(|condition| !condition.always_holds()) {
                by_name.entry(&condition.name).or_default().push(condition);
            }
            by_name.into_values().for_each(|any| eligible.keep(&matches.any(state, any)));
        }
        if let Some(candidates) = &self.candidates {
            eligible.keep(&set_of(state, candidates.iter().filter_map(find)));
        }
        if !self.without.is_empty() {
            eligible.remove_set(&matches.any(state, &self.without));
        }
        eligible.remove(self.exclude.iter().filter_map(find));
        eligible
    }
}
