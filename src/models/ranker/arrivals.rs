//! How far new accounts are believed. They are free to make, so a day's new accounts together count for no more than
//! this store usually gets in a day, until they come back on another day or have grown old.

use std::{collections::BTreeMap, ops::RangeInclusive};

use crate::{
    dataset::{Seconds, UNDATED},
    domain::Digest,
    math::Seed,
    models::offsets::DAY,
};

/// For this many days an account is new, and a day's arrivals tell what is usual.
const NEW_FOR: u32 = 14;
/// A day may bring this many times the most that a recent one did.
const GROWTH: f32 = 3.0;
/// And any day may bring this many, or this share of all accounts.
const ALWAYS_BELIEVED: f32 = 2.0;
const ALWAYS_BELIEVED_SHARE: f32 = 0.001;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Established,
    /// One of more than the store usually gets. Its rows shape only its own lists.
    Surplus,
    /// It came on this day, after the training. Such accounts share [`Arrivals::weight`].
    New(u32),
}

#[derive(Debug, Clone, Default)]
pub struct Arrivals {
    /// Days are counted from the store's first time.
    pub origin: Seconds,
    pub newest: Seconds,
    /// The share of each day's accounts that count, from the newest day back.
    pub shares: Vec<f32>,
    /// How many a day are believed from then on.
    pub allowance: f32,
    pub accounts: f32,
}

impl Arrivals {
    /// From the times of each account's first and last row.
    pub fn new(spans: &[RangeInclusive<Seconds>]) -> Self {
        let origin = spans.iter().map(|span| *span.start()).filter(|&time| time != UNDATED).min().unwrap_or(0);
        let newest = spans.iter().map(|span| *span.end()).max().unwrap_or(0);
        let mut arrivals = Self { origin, newest, ..Self::default() };
        let (today, mut by_day) = (arrivals.day(newest), BTreeMap::<u32, f32>::new());
        for span in spans {
            match *span.start() {
                UNDATED => arrivals.accounts += 1.0,
                first => *by_day.entry(arrivals.day(first)).or_default() += 1.0,
            }
        }
        let mut believed = BTreeMap::<u32, f32>::new();
        let allowance = |believed: &BTreeMap<u32, f32>, day: u32, accounts: f32| {
            let usual = believed.range(day.saturating_sub(NEW_FOR)..).map(|(_, count)| *count).fold(0.0, f32::max);
            GROWTH * usual + ALWAYS_BELIEVED.max(ALWAYS_BELIEVED_SHARE * accounts)
        };
        arrivals.shares = vec![1.0; NEW_FOR as usize];
        for (day, count) in by_day {
            arrivals.allowance = allowance(&believed, day, arrivals.accounts);
            let mut admitted = count;
            if today - day < NEW_FOR {
                admitted = arrivals.believed(count);
                arrivals.shares[(today - day) as usize] = admitted / count;
            }
            believed.insert(day, admitted);
            arrivals.accounts += count;
        }
        Self { allowance: allowance(&believed, today + 1, arrivals.accounts), ..arrivals }
    }

    fn day(&self, time: Seconds) -> u32 {
        time.saturating_sub(self.origin) / DAY
    }

    /// Of a day's new accounts. More than the store ever had are its launch, and no crowd to hide in.
    fn believed(&self, count: f32) -> f32 {
        if count > self.accounts { count } else { count.min(self.allowance) }
    }

    /// Of an account whose rows span these times.
    pub fn standing(&self, span: &RangeInclusive<Seconds>, digest: Digest) -> Standing {
        let first = *span.start();
        if first == UNDATED || span.end() - first >= DAY {
            return Standing::Established;
        }
        if first > self.newest {
            return Standing::New(self.day(first));
        }
        let share = self.shares.get((self.day(self.newest) - self.day(first)) as usize).copied().unwrap_or(1.0);
        let is_believed = Seed::new(digest.0.cast_unsigned()).fraction() < share.into();
        if is_believed { Standing::Established } else { Standing::Surplus }
    }

    /// What each account that came after the training counts for, given how many came on each day.
    pub fn weight(&self, by_day: impl Iterator<Item = u32>) -> f32 {
        let (believed, all) = by_day
            .fold((0.0, 0.0), |(believed, all), count| (believed + self.believed(count as f32), all + count as f32));
        if all > 0.0 { believed / all } else { 1.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// So many accounts on each day from the first, each with one row.
    fn arriving(days: &[u32]) -> Arrivals {
        let times = (1..).zip(days).flat_map(|(day, &count)| (0..count).map(move |_| day * DAY));
        Arrivals::new(&times.map(|time| time..=time).collect::<Vec<_>>())
    }

    #[test]
    fn a_burst_is_thinned_but_steady_visitors_growth_and_a_launch_are_not() {
        for days in [&[500; 30][..], &[10, 25, 60, 150, 400], &[3, 0, 0, 5000, 6000]] {
            let arrivals = arriving(days);
            assert!(arrivals.shares.iter().all(|&share| share == 1.0), "{days:?}");
            assert_eq!(arrivals.weight([days[days.len() - 1]].into_iter()), 1.0);
        }
        let quiet = [&[1000][..], &[0; 30], &[1; 20]].concat();
        assert_eq!(arriving(&quiet).weight([50].into_iter()), 0.1);
        let burst = arriving(&[&quiet[..], &[50]].concat());
        assert_eq!((burst.shares[0], burst.shares[1]), (0.1, 1.0));
        let standings = |span: RangeInclusive<Seconds>| {
            (0..50).filter(|&id| burst.standing(&span, Digest(id)) == Standing::Surplus).count()
        };
        assert!(standings(52 * DAY..=52 * DAY) > 40 && standings(52 * DAY..=53 * DAY) == 0);
    }
}
