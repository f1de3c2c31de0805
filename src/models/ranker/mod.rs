//! The ranker: sources that offer candidates and describe them, and small networks that put them in order.

mod arrivals;
pub mod baskets;
mod clock;
pub mod links;
pub mod network;
pub mod sequence;
mod steps;
pub mod transitions;

use std::sync::Arc;

use serde::Deserialize;

pub use arrivals::{Arrivals, Standing};
pub use clock::{Clock, FRESHEST, HalfLife};
pub use network::Network;
pub use sequence::SequenceModel;
pub use steps::{Steps, place_in_step};
pub use transitions::Transitions;

use super::{Auto, Packed, RatingModel};
use crate::{
    dataset::{Link, Links, Register, Seconds, Vocabulary},
    domain::Scale,
};

/// `config/default.toml` explains each setting.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub penalty: Auto<f32>,
    pub head: usize,
}

#[derive(Debug, Clone)]
pub struct Ranker {
    /// What it reads ratings on.
    pub scale: Scale,
    pub items: Arc<Register>,
    pub item_vocabulary: Vocabulary,
    pub user_vocabulary: Vocabulary,
    /// Links for a whole history, from [`links::linear`] and [`links::together`].
    pub linear: Packed,
    pub together: Packed,
    /// What goes with an item in one basket.
    pub baskets: Packed,
    /// For each value of a user's attribute, the items of those users with the share that has each.
    pub segments: Links,
    /// These two are for the latest items of a history. They are empty where rows have no order.
    pub transitions: Transitions,
    pub sequence: SequenceModel,
    pub clock: Clock,
    pub arrivals: Arrivals,
    /// The mean weight of a row, so that a store of views works as one of purchases does.
    pub typical_weight: f32,
    /// That of the weightiest kind of interaction in use.
    pub heaviest_weight: f32,
    /// By item: the share of its visits that came from users who had it before. Empty where nobody comes back.
    pub revisits: Vec<f32>,
    /// Whether users often buy an item again, which settles `hides = "auto"`.
    pub repeats: bool,
    pub networks: Networks,
}

/// Either is missing where there was too little to learn it from.
#[derive(Debug, Clone)]
pub struct Networks {
    /// For what a user does next.
    pub next: Option<Network>,
    /// For the lasting taste of someone who has been away for over `longest_gap`, or whose rows have no times.
    pub lasting: Option<Network>,
    pub longest_gap: Seconds,
}

impl Default for Networks {
    /// Whoever was active within a month is asked what comes next, however briskly the store's steps come.
    fn default() -> Self {
        Self { next: None, lasting: None, longest_gap: 30 * super::offsets::DAY }
    }
}

impl Ranker {
    /// It knows no item, so its lists go by popularity.
    pub fn untrained(scale: Scale) -> Self {
        Self {
            scale,
            items: Arc::default(),
            item_vocabulary: Vocabulary::default(),
            user_vocabulary: Vocabulary::default(),
            linear: Packed::default(),
            together: Packed::default(),
            baskets: Packed::default(),
            segments: Links::default(),
            transitions: Transitions::default(),
            sequence: SequenceModel::default(),
            clock: Clock::default(),
            arrivals: Arrivals::default(),
            typical_weight: 1.0,
            heaviest_weight: 1.0,
            revisits: Vec::new(),
            repeats: false,
            networks: Networks::default(),
        }
    }

    /// Parts of one run know the same items, and need not each hold their ids.
    pub fn sharing_ids(self, ratings: &RatingModel) -> Self {
        let ids = &ratings.items.ids;
        if ids[..] == self.items[..] { Self { items: ids.clone(), ..self } } else { self }
    }

    pub fn is_trained(&self) -> bool {
        !self.items.is_empty()
    }

    /// How much a rating speaks for the items linked to its own. The bottom of the scale speaks against them.
    #[inline(always)]
    pub fn weight(stars: f32) -> f32 {
        if stars < 1.25 { -0.1 } else { 0.6 + 0.1 * stars }
    }

    /// Whether its numbers are finite, and serving it cannot index out of bounds.
    pub fn is_sound(&self) -> bool {
        let items = self.items.len();
        let sound = |link: &Link| (link.to as usize) < items && link.weight.is_finite();
        self.linear.is_sound(items)
            && self.together.is_sound(items)
            && self.baskets.is_sound(items)
            && self.segments.entries().iter().all(sound)
            && self.transitions.is_sound(items)
            && self.sequence.is_sound(items)
            && self.typical_weight.is_normal()
            && self.revisits.iter().all(|share| share.is_finite())
            && self.networks.next.iter().all(|network| network.is_sound(network::WIDTH))
            && self.networks.lasting.iter().all(|network| network.is_sound(network::LASTING_WIDTH))
    }
}
