//! How many users have each item: at all, and lately.
//!
//! Rows up to the training are counted with the freshness that they had then, and fade as newer rows come. All sums are
//! whole numbers, so that the order of adding and removing cannot matter.

use std::{collections::BTreeMap, f32::consts::LN_2};

use foldhash::HashMap;

use crate::{
    math::{FAN, PeakedCounts, TOP_LEVEL, vectorized},
    models::{
        Ranker,
        ranker::{FRESHEST, HalfLife, Standing},
    },
    state::Pair,
};

/// A user of typical weight counts for this many.
const UNITS: f32 = 16.0;
const HEAVIEST: f32 = 4.0;
/// Past this many short half-lives after the training, all rows are equally new.
const MOST_DOUBLINGS: f64 = 80.0;

/// Its arrays are by slot.
#[derive(Default)]
pub(super) struct Popularity {
    /// Pairs up to the training: their weights, and those times their freshness by [`HalfLife`].
    old: PeakedCounts,
    faded: [PeakedCounts; 2],
    old_total: i64,
    /// Later pairs, of established accounts and of new ones.
    new: [NewPairs; 2],
    /// How many of the new accounts came on each day.
    arrivals: BTreeMap<u32, u32>,
}

#[derive(Default)]
struct NewPairs {
    weights: PeakedCounts,
    total: i64,
    /// The weights again, doubled for each short half-life since the training.
    timed: HashMap<u32, i128>,
    timed_total: i128,
}

impl Popularity {
    pub fn reach(&mut self, slots: usize) {
        let new = self.new.iter_mut().map(|new| &mut new.weights);
        new.chain(&mut self.faded).chain([&mut self.old]).for_each(|counts| counts.reach(slots));
    }

    /// Counts an account in, or with a `sign` of −1 takes it back.
    pub fn count_account(&mut self, standing: Standing, sign: i32) {
        if let Standing::New(day) = standing {
            let count = self.arrivals.entry(day).or_default();
            *count = count.wrapping_add_signed(sign);
            self.arrivals.retain(|_, count| *count > 0);
        }
    }

    pub fn count(&mut self, ranker: &Ranker, slot: u32, pair: &Pair, standing: Standing, sign: i32) {
        let weight = sign * ((pair.weight / ranker.typical_weight).min(HEAVIEST) * UNITS).round() as i32;
        let (place, clock) = (slot as usize, &ranker.clock);
        if standing == Standing::Surplus || weight == 0 {
            return;
        }
        if pair.time <= clock.newest() {
            self.old.add(place, weight);
            self.old_total += i64::from(weight);
            for (faded, freshness) in self.faded.iter_mut().zip(clock.freshness(pair.time)) {
                faded.add(place, weight * freshness);
            }
            return;
        }
        let new = &mut self.new[usize::from(standing != Standing::Established)];
        let doublings = f64::from(pair.time - clock.newest()) / clock.short_seconds();
        let timed = i128::from(weight) * (16.0 * doublings.min(MOST_DOUBLINGS).exp2()) as i128;
        new.weights.add(place, weight);
        new.total += i64::from(weight);
        new.timed_total += timed;
        *new.timed.entry(slot).or_default() += timed;
        if new.weights[place] == 0 {
            new.timed.remove(&slot);
        }
    }

    pub fn now(&self, ranker: &Ranker) -> Audiences<'_> {
        let beliefs = [1.0 / UNITS, ranker.arrivals.weight(self.arrivals.values().copied()) / UNITS];
        let believed = |of: &dyn Fn(&NewPairs) -> f32| beliefs[0] * of(&self.new[0]) + beliefs[1] * of(&self.new[1]);
        let new = believed(&|new| new.total as f32);
        let [short, long] = [HalfLife::Short, HalfLife::Long].map(|life| {
            let half_life = (life.share() * (self.old_total as f32 / UNITS + new)).max(1.0);
            let left = (-new / half_life).exp2();
            Fading {
                old: left / (UNITS * FRESHEST as f32),
                new: (1.0 - left) * half_life / LN_2,
                all: half_life / LN_2,
            }
        });
        Audiences {
            counts: self,
            beliefs,
            old: [short.old, long.old],
            per_timed: short.new / believed(&|new| new.timed_total as f32).max(1.0),
            recent: long.all,
            per_new: if new > 1.0 { (long.new / new).min(1.0) } else { 1.0 },
        }
    }
}

/// What a unit of the old freshness still counts for, what the new pairs do together, and what all pairs do.
struct Fading {
    old: f32,
    new: f32,
    all: f32,
}

/// The counts as they stand now, in users.
#[derive(Clone, Copy)]
pub(super) struct Audiences<'a> {
    counts: &'a Popularity,
    beliefs: [f32; 2],
    old: [f32; 2],
    per_timed: f32,
    per_new: f32,
    /// All pairs, faded by the long half-life.
    recent: f32,
}

impl<'a> Audiences<'a> {
    pub fn at_training(&self, slot: u32) -> f32 {
        self.counts.old[slot as usize] as f32 / UNITS
    }

    #[inline]
    fn since_training(&self, slot: u32) -> f32 {
        (0..2).map(|pool| self.beliefs[pool] * self.counts.new[pool].weights[slot as usize] as f32).sum()
    }

    /// The item's share of the recent pairs, by those of established accounts since the training. One user is no trend.
    pub fn rise(&self, slot: u32) -> f32 {
        (self.per_new * self.counts.new[0].weights[slot as usize] as f32 / UNITS - 1.0).max(0.0) / self.recent
    }

    pub fn lately(&self, slot: u32, life: HalfLife) -> f32 {
        let (place, Popularity { faded, new, .. }) = (slot as usize, self.counts);
        let since = self.since_training(slot);
        let timed = |pool: usize| new[pool].timed.get(&slot).map_or(0.0, |&timed| self.beliefs[pool] * timed as f32);
        self.old[life as usize] * faded[life as usize][place] as f32
            + match life {
                _ if since == 0.0 => 0.0,
                HalfLife::Short => since.min(self.per_timed * (timed(0) + timed(1))),
                HalfLife::Long => self.per_new * since,
            }
    }

    /// Each item's users since the training, but for the first.
    pub fn only_since_training(self) -> Mixture<'a> {
        Mixture { audiences: Self { old: [0.0; 2], per_new: 1.0, ..self }, ever: 0.0, lately: 1.0 }
    }

    /// A weighted sum of each item's users at all and lately. Both parts are on the scale of the first.
    pub fn mixed(self, ever: f32, lately: f32) -> Mixture<'a> {
        Mixture { audiences: self, ever, lately: lately * LN_2 / HalfLife::Long.share() }
    }
}

/// It rises with each of the counts, so their bounds give its bounds.
#[derive(Clone, Copy)]
pub(super) struct Mixture<'a> {
    audiences: Audiences<'a>,
    ever: f32,
    lately: f32,
}

impl Mixture<'_> {
    #[inline(always)]
    fn counts(&self, level: usize) -> [&[i32]; 4] {
        let Popularity { old, faded: [_, faded], new: [established, pooled], .. } = self.audiences.counts;
        [old.level(level), faded.level(level), established.weights.level(level), pooled.weights.level(level)]
    }

    #[inline(always)]
    fn of_counts(&self, [old, faded, established, pooled]: [i32; 4]) -> f32 {
        let Audiences { beliefs, old: [_, per_faded], per_new, .. } = self.audiences;
        let since = beliefs[0] * established as f32 + beliefs[1] * pooled as f32;
        // One user is no trend. The half lets the chance of liking order the items that nobody has.
        let trend = (per_faded * faded as f32 + per_new * since - 1.0).max(0.0);
        self.ever * (old as f32 / UNITS + since + 0.5) + self.lately * trend
    }

    pub fn slots(&self) -> usize {
        self.counts(0)[0].len()
    }

    #[inline(always)]
    pub fn of(&self, slot: u32) -> f32 {
        self.of_counts(self.counts(0).map(|counts| counts[slot as usize]))
    }

    /// The values, or the bounds of a higher level, from the index `first` on.
    pub fn fill(self, level: usize, first: usize, values: &mut [f32]) {
        let [old, faded, established, pooled] = self.counts(level).map(|counts| &counts[first..]);
        vectorized(
            #[inline(always)]
            move || {
                let counts = old.iter().zip(faded).zip(established.iter().zip(pooled));
                for (value, ((&old, &faded), (&established, &pooled))) in values.iter_mut().zip(counts) {
                    *value = self.of_counts([old, faded, established, pooled]);
                }
            },
        );
    }

    /// The values of the first so many slots.
    pub fn first(self, slots: usize) -> Vec<f32> {
        let mut values = vec![0.0; slots];
        self.fill(0, 0, &mut values);
        values
    }

    /// No slot from this one on has more.
    pub fn most_from(self, slot: usize) -> f32 {
        let first = slot / FAN.pow(TOP_LEVEL as u32);
        let mut bounds = vec![0.0; self.counts(TOP_LEVEL)[0].len() - first];
        self.fill(TOP_LEVEL, first, &mut bounds);
        bounds.into_iter().fold(0.0, f32::max)
    }
}
