//! Which accounts a training believes.

use std::ops::RangeInclusive;

use crate::{
    dataset::{Seconds, Tables, UserIx},
    domain::Id,
    models::ranker::{Arrivals, Standing},
};

pub(super) struct Standings {
    pub arrivals: Arrivals,
    /// By user. Empty if there is none.
    surplus: Vec<bool>,
}

impl Standings {
    pub fn of(tables: &Tables, now: Seconds) -> Self {
        // Each starts empty.
        let mut spans = vec![RangeInclusive::new(Seconds::MAX, 0); tables.users.ids.len()];
        for (user, _, time) in tables.activity() {
            let span = &mut spans[user.get()];
            *span = time.min(*span.start())..=time.max(*span.end());
        }
        let past = spans.iter().filter(|span| *span.start() <= now).map(|span| *span.start()..=now.min(*span.end()));
        let arrivals = Arrivals::new(&past.collect::<Vec<_>>());
        let is_surplus = |(span, id): (&RangeInclusive<Seconds>, &Id)| {
            !span.is_empty() && arrivals.standing(span, id.digest()) == Standing::Surplus
        };
        let has_surplus = arrivals.shares.iter().any(|&share| share < 1.0);
        let surplus = spans.iter().zip(tables.users.ids.iter()).filter(|_| has_surplus).map(is_surplus).collect();
        Self { arrivals, surplus }
    }

    pub fn believes_all(&self) -> bool {
        self.surplus.is_empty()
    }

    pub fn is_believed(&self, user: UserIx) -> bool {
        self.surplus.get(user.get()) != Some(&true)
    }
}
