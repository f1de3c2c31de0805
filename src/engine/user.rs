//! A user's rows, and what is kept of the work on them.

use std::sync::OnceLock;

use super::{person::Taste, profile::KeptProfile};
use crate::{
    dataset::{Entry, ItemIx, STRONGEST_EDGES, Seconds, UserIx},
    domain::{Attributes, Digest, Kind},
    models::Ranker,
};

#[derive(Clone, Default)]
pub struct User {
    pub attributes: Attributes,
    pub(super) present: bool,
    /// Erased since the model was trained, so what the model learned of this id is about someone else.
    pub(super) forgotten: bool,
    pub(super) digest: Digest,
    /// Places in the model's vocabulary.
    pub(super) traits: Vec<u32>,
    /// In order of time, then item.
    pub(super) ratings: Vec<Entry>,
    /// The sum of [`Entry::checksum`] over `ratings`.
    pub(super) checksum: u32,
    /// In order of item, then kind.
    pub(super) touches: Vec<Touch>,
    /// Strongest first.
    pub(super) trusts: Vec<(u32, f32)>,
    /// These are worked out at the first read after a change, so that writes stay cheap.
    pub(super) taste: OnceLock<Taste>,
    /// The sum of a long history's links, for each item.
    pub(super) linked: OnceLock<Box<[f32]>>,
    /// What those who trust them are shown.
    pub(super) liked: OnceLock<Box<[u32]>>,
    pub(super) profile: KeptProfile,
}

/// An interaction.
#[derive(Clone)]
pub(super) struct Touch {
    pub item: u32,
    pub name: smol_str::SmolStr,
    pub kind: Kind,
    pub time: Seconds,
}

impl User {
    pub(super) fn changed(&mut self) {
        self.taste.take();
        self.touches_changed();
    }

    /// Interactions do not inform a taste.
    pub(super) fn touches_changed(&mut self) {
        (self.linked, self.liked, self.profile) = Default::default();
    }

    /// When they were last active.
    pub(super) fn latest(&self) -> Option<Seconds> {
        self.touches.iter().map(|touch| touch.time).chain(self.ratings.last().map(|entry| entry.time)).max()
    }

    pub(super) fn trusted(&self) -> &[(u32, f32)] {
        &self.trusts[..self.trusts.len().min(STRONGEST_EDGES)]
    }

    /// Each rating and interaction: its item, how much it speaks for similar items, and its time.
    pub(super) fn history(&self) -> impl DoubleEndedIterator<Item = (u32, f32, Seconds)> + Clone {
        let rated = self.ratings.iter().map(|entry| (entry.other, Ranker::weight(entry.stars), entry.time));
        self.touches.iter().map(|touch| (touch.item, touch.kind.weight, touch.time)).chain(rated)
    }

    /// How many ratings and interactions there are.
    pub fn size(&self) -> usize {
        self.ratings.len() + self.touches.len()
    }

    /// Each rating in stars, oldest first.
    pub fn ratings(&self) -> impl DoubleEndedIterator<Item = (ItemIx, f32)> + ExactSizeIterator {
        self.ratings.iter().map(|entry| (ItemIx(entry.other), entry.stars))
    }

    /// Whom the user trusts, strongest first.
    pub fn trusts(&self) -> impl ExactSizeIterator<Item = (UserIx, f32)> {
        self.trusts.iter().map(|&(trustee, weight)| (UserIx(trustee), weight))
    }
}
