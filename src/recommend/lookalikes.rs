//! Brings new items into a personal list by their words and embeddings, since no link leads to them yet.

use super::{Eligible, signals::Signals};
use crate::{
    dataset::{ItemIx, Link},
    math::Top,
};

/// How many of a person's latest items draw others, and what each counts for beside the one after it.
const LATEST: usize = 4;
const FADING: f32 = 0.85;
/// Steps in the index of words, for each of them: an eighth of the catalogue, within these.
const WORD_STEPS: [usize; 2] = [600, 2048];
/// A smaller squared cosine is chance, unless there is nothing else to go by.
const LEAST_LIKENESS: f32 = 0.15;
/// How many may join a list: usually, and where no link leads on from the latest items either.
const BESIDE_LINKS: usize = 3;
const WITHOUT_LINKS: usize = 40;
const LIFT_WITHOUT_LINKS: f32 = 10.0;

impl Signals<'_> {
    /// Each eligible lookalike with the share of the list's best score that it deserves.
    pub fn lookalikes(&self, eligible: &Eligible) -> Vec<(f32, ItemIx)> {
        let (state, lists) = (self.subject.state, self.subject.lists);
        let latest = || self.latest.iter().take(LATEST).map(|recent| (lists.item(recent.past.slot), recent.steps_back));
        if !lists.has_new_items() {
            return Vec::new();
        }
        let (lift, most) = match latest().all(|(own, _)| lists.is_new(own)) {
            true => (LIFT_WITHOUT_LINKS, WITHOUT_LINKS),
            false => (1.0, BESIDE_LINKS),
        };
        let mut found = Vec::new();
        for (own, steps_back) in latest() {
            let search = |keep: &dyn Fn(ItemIx) -> bool| {
                let alike = state.resembling(own, (state.counts().items / 8).clamp(WORD_STEPS[0], WORD_STEPS[1]), keep);
                Vec::from_iter(alike.iter().copied().filter(|alike| lift * alike.weight >= LEAST_LIKENESS))
            };
            let alike = match lists.is_new(own) {
                true => search(&|other| eligible.has(other)).into(),
                false => lists.kept.lookalikes.get_or(own, || search(&|other| lists.is_new(other))),
            };
            let wanted = alike.iter().filter(|alike| eligible.has(ItemIx(alike.to)));
            found.extend(wanted.map(|alike| Link::new(alike.to, lift * alike.weight * FADING.powi(steps_back as i32))));
        }
        found.sort_unstable_by(|a, b| a.to.cmp(&b.to).then(b.weight.total_cmp(&a.weight)));
        found.dedup_by_key(|alike| alike.to);
        let mut top = Top::new(most, state.by_id());
        found.into_iter().for_each(|alike| top.offer(alike.weight, ItemIx(alike.to)));
        top.finish()
    }
}
