//! The order of a personal list: a network scores the candidates, and affinity orders the rest of the catalogue.

use super::{
    Eligible,
    features::{Described, PERSON_COLUMNS},
    order::{self, Scored, Subject},
    search::Bounds,
    signals::{Horizon, Signals},
};
use crate::{dataset::ItemIx, models::ranker::network::Lesson};

impl Signals<'_> {
    /// Whether there is a history for a network to go by.
    pub fn is_personal(&self) -> bool {
        !self.latest.is_empty() && self.subject.lists.ranker.is_trained()
    }

    /// About the chance that each is chosen.
    pub fn scores(&self, slots: &[u32]) -> Vec<f32> {
        let lists = self.subject.lists;
        if !self.is_personal() {
            let score = |&slot: &u32| self.cheap_score(lists.item(slot), self.affinity.total().at(slot));
            return slots.iter().map(score).collect();
        }
        let (networks, Described { features, priors }) = (&lists.ranker.networks, self.describe(slots));
        let logits = match if self.horizon == Horizon::Next { &networks.next } else { &networks.lasting } {
            Some(network) => network.logits(features, PERSON_COLUMNS, &priors),
            None => priors,
        };
        // A network may never have seen an item catch on with no links to it, so such a rise is a floor under its scores.
        let audiences = lists.popularity.now(&lists.ranker);
        let rise = |slot| match audiences.rise(slot) {
            rise if rise > 0.0 => self.cheap_score(lists.item(slot), rise),
            _ => 0.0,
        };
        logits.into_iter().zip(slots).map(|(logit, &slot)| logit.clamp(-60.0, 60.0).exp().max(rise(slot))).collect()
    }

    /// Affinity times the root of the chance of liking.
    fn cheap_score(&self, item: ItemIx, affinity: f32) -> f32 {
        let odds = self.subject.predictor.liking_odds(self.subject.member.unwrap_or(0), item);
        affinity * (odds / (1.0 + odds)).sqrt()
    }

    /// What a network can learn from a list, given the items that were `wanted`. `None` if no candidate was.
    pub fn lesson(&self, eligible: &mut Eligible, wanted: &[ItemIx]) -> Option<Lesson> {
        let mut slots = self.is_personal().then(|| self.candidates(eligible))?;
        slots.sort_unstable();
        let row = |&item: &ItemIx| slots.binary_search(&self.subject.lists.slot(item)).ok();
        let chosen: Vec<usize> = wanted.iter().filter_map(row).collect();
        (!chosen.is_empty()).then(|| {
            let Described { features, priors } = self.describe(&slots);
            Lesson::new(&features, priors, chosen)
        })
    }
}

/// The order, and the items at its head, which the network scored or which look like the person's own.
pub(super) struct Relevance<'a> {
    pub signals: &'a Signals<'a>,
    /// In no order.
    pub head: Vec<Scored>,
    /// What a lookalike's share is of.
    best_score: f32,
}

impl<'a> Relevance<'a> {
    /// The head depends on the filter, but not on the page, so that paging gives each item once.
    pub fn new(signals: &'a Signals<'a>, eligible: &Eligible) -> Self {
        let (lists, lookalikes) = (signals.subject.lists, signals.lookalikes(eligible));
        let mut slots = if signals.is_personal() { signals.candidates(&mut eligible.clone()) } else { Vec::new() };
        for slot in lookalikes.iter().map(|&(_, item)| lists.slot(item)) {
            slots.extend((!slots.contains(&slot)).then_some(slot));
        }
        let scores = if slots.is_empty() { Vec::new() } else { signals.scores(&slots) };
        let best_score = scores.iter().copied().fold(0.0, f32::max);
        let mut relevance = Self { signals, head: Vec::new(), best_score };
        let items = slots.iter().map(|&slot| lists.item(slot)).zip(scores);
        relevance.head =
            items.map(|(item, score)| Scored::new(item, relevance.finished(item, score, &lookalikes))).collect();
        relevance
    }

    fn finished(&self, item: ItemIx, score: f32, lookalikes: &[(f32, ItemIx)]) -> f32 {
        let share = lookalikes.iter().find(|(_, alike)| *alike == item).map_or(0.0, |&(share, _)| share);
        self.signals.subject.factors.of(item) * score.max(share * self.best_score)
    }

    /// What items of the head would score by `other` signals.
    pub fn rescored(&self, other: &Signals, items: &[Scored]) -> Vec<f32> {
        let Subject { state, lists, .. } = other.subject;
        let slots = Vec::from_iter(items.iter().map(|scored| lists.slot(scored.item)));
        let lookalikes = other.lookalikes(&Eligible::only(state, items.iter().map(|scored| scored.item)));
        items
            .iter()
            .zip(other.scores(&slots))
            .map(|(scored, score)| self.finished(scored.item, score, &lookalikes))
            .collect()
    }

    /// The best so many of the eligible items.
    pub fn first(&self, eligible: &Eligible, count: usize) -> Vec<Scored> {
        let mut list = order::first_as_scored(self.signals.subject.state, self.head.iter().copied(), eligible, count);
        if list.len() < count {
            list.extend(self.tail(eligible, count - list.len()));
        }
        list
    }

    /// Its scores are scaled to stay below those of the head.
    fn tail(&self, eligible: &Eligible, count: usize) -> Vec<Scored> {
        let (subject, affinity) = (self.signals.subject, &self.signals.affinity.total());
        let score = |item, affinity| self.signals.cheap_score(item, affinity);
        let most = || subject.factors.most * affinity.highest().max(1.0);
        let (scale, eligible) = (
            self.head.iter().map(|scored| scored.score).reduce(f32::min).map_or(1.0, |least| least / most()),
            order::without(eligible, &self.head),
        );
        let tail = order::first(subject, affinity, &eligible, score, count);
        tail.into_iter().map(|scored| Scored { score: scale * scored.score, ..scored }).collect()
    }
}
