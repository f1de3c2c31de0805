//! Bestsellers of a period, and what is rising.

use std::sync::Arc;

use jiff::SignedDuration;
use smol_str::SmolStr;

use super::{
    order::{Order, Subject, first},
    search::{Bounds, Search},
};
use crate::{
    dataset::{Seconds, UNDATED, seconds},
    domain::Time,
    math::PeakedCounts,
    state::Period,
};

/// A window that ends now starts on a whole step, so that its counts can be kept for that long.
const STEPS_PER_WINDOW: Seconds = 1000;
const LONGEST_STEP: Seconds = 60;
/// One user is no trend.
const FEWEST_RISING: i32 = 2;
/// Growth is shrunk as if each item had this many more users.
const STEADY_USERS: f32 = 5.0;

/// Whose users to count.
#[derive(Debug, Clone, PartialEq)]
pub struct Sales {
    /// Left out, all time.
    pub window: Option<SignedDuration>,
    pub kind: Option<SmolStr>,
    pub rising: bool,
    /// Left out, the window has no end.
    pub until: Option<Time>,
}

impl Sales {
    /// The window, and for what is rising the one before it.
    pub fn periods(&self, now: Time) -> Vec<Period> {
        let length = self.window.map_or(Seconds::MAX, |window| window.as_secs().try_into().unwrap_or(Seconds::MAX));
        let start = seconds(Some(now)).checked_sub(length).map_or(UNDATED, |before| before + 1);
        let step = if self.until.is_some() { 1 } else { (length / STEPS_PER_WINDOW).clamp(1, LONGEST_STEP) };
        let (start, end) = (start / step * step, self.until.map_or(Seconds::MAX, |until| seconds(Some(until))));
        let before = self.rising.then(|| start.saturating_sub(length).max(1)..=start.saturating_sub(1));
        std::iter::once(start..=end).chain(before).map(|times| Period { times, kind: self.kind.clone() }).collect()
    }

    /// It holds only the items that had users, or that grew.
    pub(super) fn order<'a>(&self, subject: Subject<'a>) -> Order<'a> {
        let mut counts = self.periods(subject.now).into_iter().map(|period| subject.state.sales(&period));
        let users = Users { now: counts.next().unwrap_or_default(), before: counts.next() };
        Box::new(move |eligible, count| first(subject, &users, eligible, |_, score| score, count))
    }
}

/// In the window, and for what is rising in the one before it.
struct Users {
    now: Arc<PeakedCounts>,
    before: Option<Arc<PeakedCounts>>,
}

impl Users {
    fn score(&self, users: i32, before: i32) -> f32 {
        match self.before {
            None if users > 0 => users as f32,
            // Growth in standard deviations, so that neither a steady hit nor a chance second buyer leads.
            Some(_) if users > before && users >= FEWEST_RISING => {
                (users - before) as f32 / ((users + before) as f32 + STEADY_USERS).sqrt()
            }
            _ => f32::NEG_INFINITY,
        }
    }
}

impl Bounds for Users {
    const BY_ITEM: bool = true;

    fn at(&self, item: u32) -> f32 {
        self.score(self.now.get(item as usize), self.before.as_ref().map_or(0, |before| before.get(item as usize)))
    }

    fn offer(&self, search: &mut Search) {
        let fill = |level, first: usize, bounds: &mut [f32]| {
            for (index, bound) in (first..).zip(bounds) {
                *bound = if level == 0 { self.at(index as u32) } else { self.score(self.now.level(level)[index], 0) };
            }
        };
        search.descend(0..self.now.level(0).len(), &fill, &|_| false);
    }
}
