//! Which items a list may hold.

use std::{collections::BTreeMap, str::FromStr};

use smol_str::SmolStr;

use super::{Condition, condition::malformed};
use crate::{
    dataset::ItemIx,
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
    /// For each item, whether it is available and passes.
    pub(super) fn eligible(&self, state: &State) -> Vec<bool> {
        let mut eligible = state.available().to_vec();
        let mut keep_only = |items: &mut dyn Iterator<Item = ItemIx>| {
            let mut kept = vec![false; eligible.len()];
            items.for_each(|item| kept[item.get()] = eligible[item.get()]);
            eligible = kept;
        };
        for conditions in [&self.with, &self.also_with] {
            let mut by_name: BTreeMap<&str, Vec<&Condition>> = BTreeMap::new();
            for condition in conditions.iter().filter(|condition| !condition.always_holds()) {
                by_name.entry(&condition.name).or_default().push(condition);
            }
            for any in by_name.into_values() {
                keep_only(&mut any.into_iter().flat_map(|condition| condition.matching(state)));
            }
        }
        let find = |id| state.find_item(id);
        if let Some(candidates) = &self.candidates {
            keep_only(&mut candidates.iter().filter_map(find));
        }
        let unwanted = self.without.iter().flat_map(|condition| condition.matching(state));
        unwanted.chain(self.exclude.iter().filter_map(find)).for_each(|item| eligible[item.get()] = false);
        eligible
    }
}
