//! All that the sources say of a person, and the candidates that follow from it.

use super::{
    Eligible,
    affinity::Affinity,
    history::{Recent, gap},
    order::{Subject, search_boosted},
    search::{Best, Scoring, search},
    sums::Sums,
};
use crate::{
    dataset::{Link, Seconds},
    models::{
        Tally,
        ranker::{
            sequence::{Forecast, Vector},
            transitions::{AFTER, BEFORE, BESIDE},
        },
    },
};

/// How many of the latest items offer their transitions.
const OFFERING: usize = 6;
const OFFERS_EACH: usize = 100;
/// How many of a person's latest events offer their own items.
const MOST_OWN_EVENTS: usize = 2000;

/// How many more candidates a list with boosts gets, by their boosted affinity.
const BOOSTED: usize = 25;

/// What a list is to foresee.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Horizon {
    /// What the person does next.
    Next,
    /// What suits them whenever they come back.
    Lasting,
}

/// How many candidates each source adds. Affinity fills whatever the others but `own` leave of `total`.
struct Quotas {
    own: usize,
    transitions: usize,
    sequence: usize,
    trend: usize,
    together: usize,
    total: usize,
}

impl Horizon {
    fn quotas(self) -> Quotas {
        match self {
            Self::Next => Quotas { own: 80, transitions: 35, sequence: 35, trend: 8, together: 0, total: 100 },
            Self::Lasting => Quotas { own: 0, transitions: 0, sequence: 0, trend: 3, together: 5, total: 48 },
        }
    }
}

pub(super) struct Signals<'a> {
    pub subject: Subject<'a>,
    pub horizon: Horizon,
    /// How long the person has been away, within what the networks have seen.
    pub gap: Seconds,
    /// Newest first.
    pub latest: Vec<Recent>,
    pub affinity: Affinity<'a>,
    pub foresight: Foresight,
}

/// What the sequence model expects.
#[derive(Default)]
pub(super) struct Foresight {
    /// The vectors of the whole history and of its last item.
    pub queries: Option<[Vector; 2]>,
    pub forecast: Forecast,
}

impl<'a> Signals<'a> {
    /// Without a `horizon`, it goes by how long the person has been away, and by which networks there are.
    pub fn new(subject: Subject<'a>, horizon: Option<Horizon>) -> Self {
        let Subject { state, lists, person, now, .. } = subject;
        let (networks, latest) = (&lists.ranker.networks, lists.latest(state, &person.rows));
        let gap = latest.first().and_then(|last| gap(last, now));
        let is_active = gap.is_some_and(|gap| gap <= networks.longest_gap);
        let longest_gap = if horizon.is_some() { Seconds::MAX } else { networks.longest_gap };
        let horizon = horizon.unwrap_or(match (&networks.next, &networks.lasting) {
            (Some(_), None) => Horizon::Next,
            (None, Some(_)) => Horizon::Lasting,
            _ if is_active => Horizon::Next,
            _ => Horizon::Lasting,
        });
        Self {
            gap: gap.unwrap_or(0).min(longest_gap),
            affinity: Affinity::new(subject),
            foresight: if horizon == Horizon::Next { Foresight::new(subject, &latest) } else { Foresight::default() },
            subject,
            horizon,
            latest,
        }
    }

    /// The slots that are worth scoring. It takes them out of `eligible`.
    pub fn candidates(&self, eligible: &mut Eligible) -> Vec<u32> {
        let (subject @ Subject { state, lists, factors, .. }, quotas) = (self.subject, self.horizon.quotas());
        let (mut slots, by_id) = (Vec::with_capacity(quotas.own + quotas.total), state.by_id());
        let mut take = |slots: &mut Vec<u32>, count: usize, source: &dyn Fn(&Eligible, &mut Best)| {
            let mut best = Best::new(count, &by_id).positive();
            if count > 0 {
                source(eligible, &mut best);
            }
            for (_, item) in best.unordered() {
                eligible.take(item);
                slots.push(lists.slot(item));
            }
        };
        let (audiences, linked) = (lists.popularity.now(&lists.ranker), &self.affinity.leanings.linked);
        take(&mut slots, quotas.own, &|eligible, best| self.offer_sums(Self::add_own_items, eligible, best));
        let total = slots.len() + quotas.total;
        take(&mut slots, quotas.transitions, &|eligible, best| self.offer_sums(Self::add_next_items, eligible, best));
        take(&mut slots, quotas.sequence, &|eligible, best| {
            let Forecast { chances, in_tail, .. } = &self.foresight.forecast;
            search(lists, &chances[..], eligible, Scoring::BOUNDS, best);
            in_tail.iter().for_each(|&likely| self.offer(likely, eligible, best));
        });
        take(&mut slots, quotas.trend, &|eligible, best| {
            let trend = Sums::default().with_popularity(audiences.mixed(0.0, 1.0));
            search(lists, &trend.alone(), eligible, Scoring::BOUNDS, best);
        });
        take(&mut slots, quotas.together, &|eligible, best| {
            search(lists, &linked.together[..], eligible, Scoring::BOUNDS, best);
            linked.together_in_tail.iter().for_each(|(&slot, &sum)| self.offer(Link::new(slot, sum), eligible, best));
        });
        let (left, affinity) = (total - slots.len(), &self.affinity.total());
        take(&mut slots, left, &|eligible, best| search(lists, affinity, eligible, Scoring::BOUNDS, best));
        take(&mut slots, if factors.has_boosts() { BOOSTED } else { 0 }, &|eligible, best| {
            search_boosted(subject, affinity, eligible, &|item, affinity| factors.boost(item) * affinity, best);
        });
        slots
    }

    #[inline(always)]
    fn offer(&self, Link { to: slot, weight }: Link, eligible: &Eligible, best: &mut Best) {
        if weight >= best.floor() && eligible.has(self.subject.lists.item(slot)) {
            best.offer(weight, self.subject.lists.item(slot));
        }
    }

    fn offer_sums(&self, add: fn(&Self, &mut Tally), eligible: &Eligible, best: &mut Best) {
        Tally::lend(self.subject.lists.slots.in_state().len(), |sums| {
            add(self, sums);
            sums.drain().for_each(|sum| self.offer(sum, eligible, best));
        });
    }

    fn add_own_items(&self, sums: &mut Tally) {
        let Subject { lists, person, .. } = self.subject;
        let events = &person.rows.events[person.rows.events.len().saturating_sub(MOST_OWN_EVENTS)..];
        let mut weight = 1.0_f32;
        for step in events.chunk_by(|a, b| a.moment() == b.moment()).rev() {
            sums.add(
                step.iter()
                    .filter(|event| event.kind.is_welcome())
                    .map(|event| Link::new(lists.slot(event.item), weight)),
            );
            weight = (weight * 0.9).max(0.01);
        }
    }

    fn add_next_items(&self, sums: &mut Tally) {
        for recent in self.latest.iter().take(OFFERING) {
            let (near, far) = (0.5_f32.powi(recent.steps_back as i32), 0.85_f32.powi(recent.steps_back as i32));
            let offer = |(to, ways): (u32, [f32; 4])| {
                Link::new(
                    to,
                    near * (ways[AFTER] + 0.5 * ways[BEFORE]) + far * (0.5 * ways[AFTER] + 0.4 * ways[BESIDE]),
                )
            };
            sums.add(self.subject.lists.ranker.transitions.of(recent.past.slot).take(OFFERS_EACH).map(offer));
        }
    }
}

impl Subject<'_> {
    /// In the sequence model. An item that has none there is placed by its attributes.
    pub(super) fn vector(&self, slot: u32) -> Vector {
        let (ranker, content) = (&self.lists.ranker, &self.lists.content);
        ranker.sequence.items.get(slot as usize).unwrap_or_else(|| ranker.sequence.place(&content.trained_values(slot)))
    }
}

impl Foresight {
    fn new(subject: Subject, latest: &[Recent]) -> Self {
        let model = &subject.lists.ranker.sequence;
        if model.is_empty() || latest.is_empty() {
            return Self::default();
        }
        let vectors: Vec<Vector> = latest.iter().map(|recent| subject.vector(recent.past.slot)).collect();
        let queries = [model.encode(&vectors), vectors[0]];
        Self { queries: Some(queries), forecast: model.forecast(&queries) }
    }
}
