//! A person's rows, as the ranker reads them.

use std::cmp::Reverse;

use super::Lists;
use crate::{
    dataset::{Entry, ItemIx, Link, Seconds, UNDATED},
    domain::Time,
    models::{
        Ranker,
        ranker::{baskets::SESSION, place_in_step, sequence::LENGTH},
    },
    state::{Event, State, User},
};

/// A rating or an interaction.
#[derive(Clone, Copy)]
pub(super) struct Past {
    pub slot: u32,
    /// How much it speaks for similar items, where a typical row has 1.
    pub weight: f32,
    pub moment: (Seconds, u16),
}

/// One of the latest items that a person showed interest in.
#[derive(Clone, Copy)]
pub(super) struct Recent {
    pub past: Past,
    /// How many steps have come since its own, and how many items its own holds.
    pub steps_back: u32,
    pub step_size: u32,
}

impl Lists {
    #[inline(always)]
    pub(super) fn rated(&self, entry: &Entry) -> Past {
        let weight = Ranker::weight(self.store_scale.stars_on(self.ranker.scale, entry.stars));
        self.past(ItemIx(entry.other), weight, (entry.time, 0))
    }

    #[inline(always)]
    pub(super) fn met(&self, event: &Event) -> Past {
        self.past(event.item, event.kind.weight, event.moment())
    }

    #[inline(always)]
    fn past(&self, item: ItemIx, weight: f32, moment: (Seconds, u16)) -> Past {
        Past { slot: self.slot(item), weight: (weight / self.ranker.typical_weight).clamp(-2.0, 4.0), moment }
    }

    /// One for each of the user's items, in order of slot. A rating overrules interactions, and a dismissal or a return
    /// overrules what came before it. Otherwise the weightiest counts.
    pub(super) fn verdicts(&self, user: &User) -> Vec<Past> {
        let met = user.events.iter().map(|event| (self.met(event), false));
        let mut rows: Vec<_> = met.chain(user.ratings.iter().map(|entry| (self.rated(entry), true))).collect();
        rows.sort_unstable_by_key(|&(past, is_rating)| {
            (past.slot, is_rating, past.moment, past.weight < 0.0, past.weight.to_bits())
        });
        rows.dedup_by(|(later, is_rating), (first, _)| {
            let weight = if *is_rating || later.weight < 0.0 { later.weight } else { later.weight.max(first.weight) };
            (later.slot == first.slot).then(|| *first = Past { weight, ..*later }).is_some()
        });
        rows.into_iter().map(|(past, _)| past).collect()
    }

    /// At least the latest `count` of those, in no order. Ratings alone need no sorting, and no look at the older ones.
    pub(super) fn latest_verdicts(&self, user: &User, count: usize) -> Vec<Past> {
        if !user.events.is_empty() {
            return self.verdicts(user);
        }
        let since = user.ratings.len().checked_sub(count).map_or(0, |first| user.ratings[first].time);
        let latest = &user.ratings[user.ratings.partition_point(|entry| entry.time < since)..];
        latest.iter().for_each(|entry| self.slots.prefetch(entry.other));
        latest.iter().map(|entry| self.rated(entry)).collect()
    }

    /// In order of slot.
    pub(super) fn weighted_items(&self, user: &User) -> Vec<Link> {
        let verdicts = self.latest_verdicts(user, usize::MAX);
        let mut items = Vec::from_iter(verdicts.iter().map(|past| Link::new(past.slot, past.weight)));
        items.sort_unstable_by_key(|item| item.to);
        items
    }

    /// Newest first, in the order that training gave them. An item that the person has since turned down is left out.
    pub(super) fn latest(&self, state: &State, user: &User) -> Vec<Recent> {
        let mut rated = user.ratings.iter().rev().map(|entry| self.rated(entry)).peekable();
        let mut met = user.events.iter().rev().map(|event| self.met(event)).peekable();
        let (mut latest, mut step, mut turned_down) =
            (Vec::with_capacity(LENGTH), Vec::new(), foldhash::HashSet::default());
        let mut steps_back = 0;
        while latest.len() < LENGTH
            && let Some(moment) = [rated.peek(), met.peek()].into_iter().flatten().map(|past| past.moment).max()
        {
            let is_in_step = |past: &Past| past.moment == moment;
            let rows = std::iter::from_fn(|| rated.next_if(is_in_step).or_else(|| met.next_if(is_in_step)));
            step.extend(rows.map(|past| (self.place_in_step(state, past.slot), past)));
            turned_down.extend(step.iter().filter(|(_, past)| past.weight < 0.0).map(|(_, past)| past.slot));
            step.retain(|(_, past)| past.weight > 0.0 && !turned_down.contains(&past.slot));
            step.sort_unstable_by_key(|&(place, past)| Reverse((place, past.slot, past.weight.to_bits())));
            step.dedup_by_key(|(_, past)| past.slot);
            let (step_size, room) = (step.len() as u32, LENGTH - latest.len());
            latest.extend(step.drain(..).take(room).map(|(_, past)| Recent { past, steps_back, step_size }));
            steps_back += u32::from(step_size > 0);
        }
        latest
    }

    /// The slot of a newer item differs between replicas, and its id does not.
    fn place_in_step(&self, state: &State, slot: u32) -> u32 {
        let is_known = (slot as usize) < self.ranker.items.len();
        place_in_step(if is_known { slot } else { crc32fast::hash(state.item_id(self.item(slot)).as_str().as_bytes()) })
    }
}

/// How long a person has been away, or `None` if their rows have no times. It moves in steps, so that two requests agree.
pub(super) fn gap(latest: &Recent, now: Time) -> Option<Seconds> {
    let (last, _) = latest.past.moment;
    let sessions = crate::dataset::seconds(Some(now)).saturating_sub(last) / SESSION;
    // Only the two highest bits are kept.
    let dropped = sessions.checked_ilog2().unwrap_or(0).saturating_sub(1);
    (last != UNDATED).then_some((sessions >> dropped << dropped) * SESSION)
}
