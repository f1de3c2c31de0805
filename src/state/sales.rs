//! How many users had each item within a period. The periods last asked about stay counted, and follow every change.

use std::{
    collections::VecDeque,
    ops::RangeInclusive,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
};

use smol_str::SmolStr;

use super::State;
use crate::{
    dataset::{ItemIx, NO_INDEX, Seconds, UserIx},
    math::PeakedCounts,
};

const MOST_KEPT: usize = 16;

#[derive(Debug, Clone, PartialEq)]
pub struct Period {
    pub times: RangeInclusive<Seconds>,
    /// Left out, ratings count, and every kind that shows interest. A return never does.
    pub kind: Option<SmolStr>,
}

/// Each with its users by item, oldest first.
type Counted = VecDeque<(Period, Arc<PeakedCounts>)>;

#[derive(Default)]
pub(super) struct Sales(RwLock<Counted>);

impl Sales {
    fn read(&self) -> RwLockReadGuard<'_, Counted> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Given what [`State::periods_holding`] said before a change to one of the item's pairs, and after.
    pub fn follow(&mut self, item: ItemIx, before: &[bool], after: &[bool]) {
        let kept = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        for ((_, counts), (&before, &after)) in kept.iter_mut().zip(before.iter().zip(after)) {
            let counts = Arc::make_mut(counts);
            counts.reach(item.get() + 1);
            counts.add(item.get(), i32::from(after) - i32::from(before));
        }
    }
}

fn within<'a, T>(rows: &'a [T], times: &RangeInclusive<Seconds>, time: impl Fn(&T) -> Seconds) -> &'a [T] {
    let rows = &rows[rows.partition_point(|row| time(row) < *times.start())..];
    &rows[..rows.partition_point(|row| time(row) <= *times.end())]
}

impl State {
    /// `None` unless they are at hand.
    pub fn counted_sales(&self, period: &Period) -> Option<Arc<PeakedCounts>> {
        self.sales.read().iter().find(|(kept, _)| kept == period).map(|(_, counts)| counts.clone())
    }

    /// By item, as far as any has users. Counting a new period reads every user.
    pub fn sales(&self, period: &Period) -> Arc<PeakedCounts> {
        if let Some(counts) = self.counted_sales(period) {
            return counts;
        }
        let (mut counts, mut last_users) = (PeakedCounts::default(), vec![NO_INDEX; self.item_slots()]);
        counts.reach(self.item_slots());
        for user in self.users() {
            for item in self.items_within(user, period) {
                counts.add(item.get(), i32::from(std::mem::replace(&mut last_users[item.get()], user.0) != user.0));
            }
        }
        let (counts, mut kept) = (Arc::new(counts), self.sales.0.write().unwrap_or_else(PoisonError::into_inner));
        if kept.len() == MOST_KEPT {
            kept.pop_front();
        }
        kept.push_back((period.clone(), counts.clone()));
        counts
    }

    fn items_within(&self, user: UserIx, Period { times, kind }: &Period) -> impl Iterator<Item = ItemIx> {
        let (rows, name) = (self.user(user), kind.as_ref().map(|kind| self.kind_names.find(kind)));
        let rated = if kind.is_none() { within(&rows.ratings, times, |entry| entry.time) } else { &[] };
        let events = within(&rows.events, times, |event| event.time)
            .iter()
            .filter(move |event| event.kind.is_welcome() && name.is_none_or(|name| name == Some(event.name)));
        rated.iter().map(|entry| ItemIx(entry.other)).chain(events.map(|event| event.item))
    }

    /// For a user who is about to go.
    pub(super) fn uncount_sales(&mut self, user: UserIx) {
        let mut kept = std::mem::take(self.sales.0.get_mut().unwrap_or_else(PoisonError::into_inner));
        for (period, counts) in &mut kept {
            let items: foldhash::HashSet<_> = self.items_within(user, period).collect();
            items.into_iter().for_each(|item| Arc::make_mut(counts).add(item.get(), -1));
        }
        self.sales = Sales(kept.into());
    }

    /// For each period that is kept, whether the pair counts in it.
    pub(super) fn periods_holding(&self, user: UserIx, item: ItemIx) -> Vec<bool> {
        self.sales.read().iter().map(|(period, _)| self.items_within(user, period).any(|had| had == item)).collect()
    }
}
