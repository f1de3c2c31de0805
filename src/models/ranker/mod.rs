//! The ranker: how likely a user is to choose an item. A list's score is that times the chance of liking it.

pub mod links;
mod packed;

use serde::Deserialize;

pub use packed::Packed;

use super::{
    Auto,
    neighbours::{Columns, Tally},
};
use crate::{
    dataset::{Dataset, Entry, Link, Links, Register, Rows, Seconds, Tables, Vocabulary},
    domain::Scale,
};

/// Freshness runs from zero to this, in whole steps, so that its sums are exact.
pub const FRESHEST: u32 = 32;
/// Freshness falls by a factor of e over this share of all activity.
pub const FRESH_SHARE: f32 = 0.05;

/// `config/default.toml` explains each setting.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub penalty: Auto<f32>,
    pub head: usize,
}

/// How much each signal counts. Validation sets these.
#[derive(Debug, Clone, Copy, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Mix {
    /// Of the links of [`links::Linear`], [`links::in_sequence`] and [`links::together`].
    pub linear: f32,
    pub sequence: f32,
    pub together: f32,
    /// What the freshest item of a history counts for, beyond an old one.
    pub recency: f32,
    /// Of the share of users who have an item: at all, and lately.
    pub popularity: f32,
    pub trend: f32,
    /// Of the trend again, for a user who has been active lately or has no history.
    pub current: f32,
    /// Of what trusted users have.
    pub trust: f32,
    /// Of attribute values shared with the history.
    pub content: f32,
    /// The power of the chance of liking.
    pub liking: f32,
}

impl Mix {
    /// For a store too small to validate on, and where the search starts.
    pub const START: Self = Self {
        linear: 1.0,
        sequence: 0.1,
        together: 0.1,
        recency: 0.25,
        popularity: 0.02,
        trend: 0.02,
        current: 0.1,
        trust: 0.1,
        content: 0.01,
        liking: 0.5,
    };
    pub const NEWCOMER: Self = Self { popularity: 0.15, trend: 0.15, current: 0.0, trust: 1.0, ..Self::START };

    /// Affinity discounted by a factor in 0..1. It never exceeds the affinity, even a negative one.
    #[inline(always)]
    pub fn score(affinity: f32, factor: f32) -> f32 {
        affinity * if affinity > 0.0 { factor } else { 2.0 - factor }
    }

    /// For a user with no history, whose circle says most. It keeps the balance of popularity and trend.
    pub fn for_newcomer(&self) -> Self {
        let (lately, total) = (self.trend + self.current, Self::NEWCOMER.popularity + Self::NEWCOMER.trend);
        let trend = total * (lately / (self.popularity + lately + 1e-9)).clamp(0.25, 0.9);
        Self { popularity: total - trend, trend, ..Self::NEWCOMER }
    }
}

#[derive(Debug, Clone)]
pub struct Ranker {
    /// What it reads ratings on.
    pub scale: Scale,
    pub items: Register,
    pub item_vocabulary: Vocabulary,
    pub user_vocabulary: Vocabulary,
    /// The three kinds of link, merged by the mix.
    pub links: Packed,
    /// For each value of a user's attribute, the items of its owners with the share that has each.
    pub segments: Links,
    pub mix: Mix,
    pub penalty: f32,
    /// The times after which freshness is one step higher.
    pub(super) steps: Vec<Seconds>,
}

impl Ranker {
    /// With no links.
    pub fn untrained(scale: Scale) -> Self {
        Self {
            scale,
            items: Register::default(),
            item_vocabulary: Vocabulary::default(),
            user_vocabulary: Vocabulary::default(),
            links: Packed::default(),
            segments: Links::default(),
            mix: Mix::START,
            penalty: 0.0,
            steps: vec![0; FRESHEST as usize],
        }
    }

    /// Everything but the links.
    pub fn new(tables: &Tables, data: &Dataset) -> Self {
        let entries = data.activity().users.rows.entries();
        let mut times: Vec<_> = entries.iter().step_by(1 + entries.len() / 200_000).map(|entry| entry.time).collect();
        times.sort_unstable();
        // Going by rank, not by age, suits any pace of activity and shrugs off a stray time.
        let step = |step: u32| {
            let rank = 1.0 + FRESH_SHARE * ((step as f32 + 0.5) / FRESHEST as f32).ln();
            times.get((rank.max(0.0) * times.len() as f32) as usize).copied().unwrap_or(0)
        };
        Self {
            items: tables.items.ids.clone(),
            item_vocabulary: data.items.vocabulary.clone(),
            user_vocabulary: data.users.vocabulary.clone(),
            segments: segments(data),
            steps: (0..FRESHEST).map(step).collect(),
            ..Self::untrained(tables.scale)
        }
    }

    /// How recent a time is, from zero to [`FRESHEST`].
    #[inline(always)]
    pub fn freshness(&self, time: Seconds) -> u32 {
        if self.steps.first().is_none_or(|&first| time <= first) {
            0
        } else {
            self.steps.partition_point(|&step| step < time) as u32
        }
    }

    /// How much a rating speaks for the items linked to its own. The bottom of the scale speaks against them.
    #[inline(always)]
    pub fn weight(stars: f32) -> f32 {
        if stars < 1.25 { -0.25 } else { 0.6 + 0.1 * stars }
    }

    pub(super) fn is_sound(&self) -> bool {
        let items = self.items.len();
        let sound = |link: &Link| (link.to as usize) < items && link.weight.is_finite();
        self.links.is_sound(items) && self.segments.entries().iter().all(sound) && self.steps.len() == FRESHEST as usize
    }
}

fn segments(data: &Dataset) -> Links {
    let activity = data.activity();
    let active = data.users.values.cells().filter(|(user, _)| !activity.users.rows[*user].is_empty());
    let owners =
        Rows::grouped(active.map(|(user, &held)| (held as usize, Entry { other: user as u32, ..Entry::default() })));
    if owners.is_empty() {
        return Links::default();
    }
    let users = Columns::new(&activity.users);
    Rows::build(
        owners.len(),
        || Tally::new(activity.items.rows.len()),
        |tally, held| {
            let owners = &owners[held];
            // A value of very few users would show a newcomer what those few have.
            if owners.len() < 5 {
                return Vec::new();
            }
            users.tally_shared(tally, owners, 200 * owners.len().min(1000), |_| 1.0);
            tally.take_strongest(links::PER_ITEM, usize::MAX, |_, count| count / (owners.len() as f32 + 10.0))
        },
    )
}
