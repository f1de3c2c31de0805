//! What the networks are told of each candidate. Lessons and lists both come through here.
//!
//! No feature depends on the other candidates, so an item's score is the same under any filter.

use std::{cell::RefCell, mem::offset_of, ops::Range};

use bytemuck::{Pod, Zeroable};
use wide::f32x4;

use super::{
    order::Subject,
    search::Bounds,
    signals::{Horizon, Signals},
};
use crate::{
    dataset::Seconds,
    math::{
        Matrix,
        approximate::{Half, exp, signed_log},
        dot, prefetch_at, vectorized,
    },
    models::ranker::{
        HalfLife,
        baskets::SESSION,
        network::{LASTING_WIDTH, WIDTH},
        transitions::{AFTER, BEFORE, BESIDE},
    },
};

/// What an item of the history counts for, with each step back.
const FADINGS: [f32; 4] = [0.0, 0.5, 0.85, 1.0];
/// Past this many of the latest items, only an item's strongest transitions are read.
const CLOSELY_READ: usize = 8;
const STRONGEST: usize = 64;
/// Of an item's attribute values.
const MOST_VALUES: usize = 32;
const HOUR: f32 = 3600.0;
const NO_ROW: u8 = u8::MAX;

thread_local! {
    /// By slot: the candidate's row. By attribute value: what the history has of it. Both are left blank after use.
    static ROWS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static TASTES: RefCell<Vec<[f32; 4]>> = const { RefCell::new(Vec::new()) };
}

/// The networks see the signed logarithm of each, so each is scaled to make 1 a small amount. A change here needs a new
/// version of the networks' saved section.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Features {
    affinity: f32,
    linear: f32,
    together: f32,
    trusted: f32,
    users: f32,
    revisits: f32,
    own: Own,
    /// Attribute values shared with the whole history's profile, and how many the item has.
    shared: f32,
    values: f32,
    /// The odds of a like by gAB, TG and MCA-BTD.
    liking: [f32; 3],
    person: Person,
    /// Rows are whole blocks of sixteen.
    unused: [f32; 3],
    /// Those from here on are only for what comes next. These are from the latest items: by fading, then by the way in
    /// which they lead here.
    transitions: [[f32; 4]; 4],
    strongest_transition: f32,
    linking_items: f32,
    sequence: Sequence,
    /// By [`HalfLife`].
    users_lately: [f32; 2],
    /// Attribute values shared with the latest items, by three of the fadings.
    shared_lately: [f32; 3],
    also_unused: [f32; 5],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Sequence {
    chance: f32,
    /// The item's products with the history's vector and the last item's, as odds.
    products: [f32; 2],
    size: f32,
}

/// The person's own events with the item.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Own {
    count: f32,
    nearness: f32,
    faded: [f32; 2],
    share_of_steps: f32,
    hours_since: f32,
    /// That time over the usual one between two of the events.
    overdue: f32,
    heaviest: f32,
}

/// The same for every candidate.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Person {
    rows: f32,
    hours_away: f32,
    /// Before their last step.
    seconds_paused: f32,
    session_length: f32,
    repetition: f32,
    last_step_size: f32,
    last_weight: f32,
    /// The last item's users, at the training and lately.
    last_users: f32,
    last_users_lately: f32,
    steps: f32,
}

const _: () = assert!(size_of::<Features>() == WIDTH * size_of::<f32>());
const _: () = assert!(offset_of!(Features, transitions) == LASTING_WIDTH * size_of::<f32>());

pub(super) const PERSON_COLUMNS: Range<usize> =
    offset_of!(Features, person) / size_of::<f32>()..offset_of!(Features, unused) / size_of::<f32>();

/// The candidates' features, and the scores that they have before a network corrects them. Both are logarithms.
pub(super) struct Described {
    pub features: Matrix,
    pub priors: Vec<f32>,
}

impl Signals<'_> {
    /// For at most 255 slots, and a person with some history.
    pub fn describe(&self, slots: &[u32]) -> Described {
        for &slot in slots {
            self.subject.ratings.prefetch(self.subject.lists.item(slot));
            prefetch_at(&self.affinity.leanings.linked.linear, slot as usize);
            prefetch_at(self.subject.lists.content.values_of(slot), 0);
        }
        let rows = &mut vec![Features::zeroed(); slots.len()][..];
        ROWS.with_borrow_mut(|row_of| {
            row_of.resize(row_of.len().max(self.subject.lists.slots.in_state().len()), NO_ROW);
            slots.iter().zip(0..NO_ROW).for_each(|(&slot, row)| row_of[slot as usize] = row);
            if self.horizon == Horizon::Next {
                self.add_transitions(row_of, rows);
            }
            self.add_own(row_of, rows);
            slots.iter().for_each(|&slot| row_of[slot as usize] = NO_ROW);
        });
        self.add_shared_values(slots, rows);
        let priors = self.add_sources(slots, rows);
        let width = if self.horizon == Horizon::Next { WIDTH } else { LASTING_WIDTH };
        let mut numbers = Vec::with_capacity(slots.len() * width);
        rows.iter().for_each(|row| numbers.extend_from_slice(&bytemuck::cast_ref::<_, [f32; WIDTH]>(row)[..width]));
        vectorized(
            #[inline(always)]
            || {
                for feature in &mut numbers {
                    *feature = signed_log(*feature);
                }
            },
        );
        let features = Matrix::from_shape_vec((slots.len(), width), numbers).expect("each slot has a row");
        Described { features, priors }
    }

    fn add_transitions(&self, row_of: &[u8], rows: &mut [Features]) {
        let transitions = &self.subject.lists.ranker.transitions;
        let mut hits = [(0_u8, [0_u8; 4]); 256];
        for (place, recent) in self.latest.iter().enumerate() {
            let (links, unit) = transitions.packed(recent.past.slot);
            let (most, mut count) = (if place < CLOSELY_READ { hits.len() - 1 } else { STRONGEST }, 0);
            // A branch here would often be guessed wrong.
            for link in links.iter().take(most) {
                hits[count & 255] = (row_of[link.to as usize], link.roots);
                count += usize::from(row_of[link.to as usize] != NO_ROW);
            }
            let share = 100.0 * unit * recent.past.weight / (recent.step_size as f32).sqrt();
            let mut fadings = FADINGS.map(|fading| share * fading.powi(recent.steps_back as i32));
            fadings[3] = 100.0 * unit * recent.past.weight / (self.latest.len() as f32).sqrt();
            for &(row, roots) in &hits[..count] {
                let (row, roots) = (&mut rows[usize::from(row)], f32x4::from_array(roots.map(f32::from)));
                let ways = roots * roots;
                for (sums, fading) in row.transitions.iter_mut().zip(fadings) {
                    *sums = (f32x4::from_array(*sums) + ways * fading).to_array();
                }
                row.strongest_transition = row.strongest_transition.max(100.0 * unit * ways.to_array()[BESIDE]);
                row.linking_items += 1.0;
            }
        }
    }

    fn add_own(&self, row_of: &[u8], rows: &mut [Features]) {
        let Subject { lists, person, .. } = self.subject;
        let now = self.latest[0].past.moment.0.saturating_add(self.gap);
        let (mut steps, mut fadings) = (0.0, [1.0_f32; 2]);
        for step in person.rows.events.chunk_by(|a, b| a.moment() == b.moment()).rev() {
            for past in step.iter().map(|event| lists.met(event)).filter(|past| past.weight > 0.0) {
                let Some(Features { own, .. }) = rows.get_mut(usize::from(row_of[past.slot as usize])) else {
                    continue;
                };
                let hours = now.saturating_sub(past.moment.0) as f32 / HOUR;
                if own.count == 0.0 {
                    (own.nearness, own.hours_since) = (10.0 / (1.0 + steps), hours);
                }
                own.count += 1.0;
                own.overdue = (own.count - 1.0) * (own.hours_since + 0.1) / (hours - own.hours_since + 0.1 * own.count);
                own.faded = [0, 1].map(|pace| own.faded[pace] + 3.0 * fadings[pace]);
                own.heaviest = own.heaviest.max(past.weight);
            }
            steps += 1.0;
            fadings = [(0.8 * fadings[0]).max(1e-9), (0.95 * fadings[1]).max(1e-9)];
        }
        for row in rows {
            (row.own.share_of_steps, row.person.steps) = (10.0 * row.own.count / steps.max(1.0), steps);
        }
    }

    fn add_shared_values(&self, slots: &[u32], rows: &mut [Features]) {
        let (content, items) = (&self.subject.lists.content, self.subject.state.counts().items);
        let rarity = content.rarity(items);
        let values =
            |slot| content.values_of(slot).iter().take(MOST_VALUES).map(|&value| (value as usize, rarity(value)));
        let per_length = |squares: f32| (squares + 1e-3).sqrt().recip();
        if content.index.places() == 0 {
            return;
        }
        TASTES.with_borrow_mut(|tastes| {
            tastes.resize(tastes.len().max(content.index.places()), [0.0; 4]);
            let latest = if self.horizon == Horizon::Next { &self.latest[..] } else { &[] };
            for recent in latest {
                let squares = values(recent.past.slot).map(|(_, rarity)| rarity * rarity).sum();
                let share = 5.0 * per_length(squares) / (recent.step_size as f32).sqrt();
                let fadings = [0, 1, 2].map(|pace| share * FADINGS[pace].powi(recent.steps_back as i32));
                for (value, rarity) in values(recent.past.slot) {
                    (0..3).for_each(|pace| tastes[value][pace] += fadings[pace] * rarity);
                }
            }
            self.affinity.leanings.profile.iter().for_each(|value| tastes[value.to as usize][3] = 3.0 * value.weight);
            for (&slot, row) in slots.iter().zip(rows) {
                let (mut shared, mut squares, mut count) = (f32x4::ZERO, 0.0, 0.0);
                for (value, rarity) in values(slot) {
                    shared += f32x4::from_array(tastes[value]) * rarity;
                    (squares, count) = (squares + rarity * rarity, count + 1.0);
                }
                let [lately @ .., with_profile] = (shared * per_length(squares)).to_array();
                (row.shared_lately, row.shared, row.values) = (lately, with_profile, count);
            }
            let held = latest.iter().flat_map(|recent| content.values_of(recent.past.slot).iter().take(MOST_VALUES));
            held.chain(self.affinity.leanings.profile.iter().map(|value| &value.to))
                .for_each(|&value| tastes[value as usize] = [0.0; 4]);
        });
    }

    /// Returns the priors.
    fn add_sources(&self, slots: &[u32], rows: &mut [Features]) -> Vec<f32> {
        let (Subject { lists, ratings, predictor, member, .. }, affinity) = (self.subject, &self.affinity);
        let (audiences, person, is_next) =
            (lists.popularity.now(&lists.ranker), self.person(), self.horizon == Horizon::Next);
        let has_ratings = ratings.model.has_ratings();
        if has_ratings {
            let odds = predictor.liking_odds_of(&Vec::from_iter(slots.iter().map(|&slot| lists.item(slot))));
            rows.iter_mut().zip(odds).for_each(|(row, odds)| row.liking = odds);
        }
        let add = |(&slot, row): (&u32, &mut Features)| {
            let at = |scores: &[f32]| scores.get(slot as usize).copied().unwrap_or(0.0);
            let linked = |sums: &[Half]| 100.0 * f32::from(sums.get(slot as usize).copied().unwrap_or_default());
            let total = affinity.total().at(slot);
            (row.affinity, row.linear) = (1e4 * total, linked(&affinity.leanings.linked.linear));
            (row.together, row.trusted) =
                (100.0 * affinity.leanings.linked.together(slot), 30.0 * affinity.trusted.get(slot));
            (row.users, row.revisits) = (audiences.at_training(slot), 10.0 * at(&lists.ranker.revisits));
            // What is wanted at no particular time has nothing to do with the trend, so a network would learn to cancel it.
            if is_next {
                row.users_lately = [HalfLife::Short, HalfLife::Long].map(|life| 3.0 * audiences.lately(slot, life));
                row.sequence = self.sequence(slot);
            }
            row.person = Person { steps: row.person.steps, ..person };
            let odds = row.liking[member.unwrap_or(0)];
            let liking = if has_ratings { odds / (1.0 + odds) } else { 1.0 };
            row.liking = row.liking.map(|odds| 10.0 * odds);
            // In the prior, the latest items and the person's own count for something before anything has been learned.
            let [_, near, ..] = row.transitions;
            let soon = 0.01 * (near[AFTER] + 0.5 * near[BEFORE]) + 0.05 * f32::from(is_next) * row.own.faded[0];
            ((total + soon) * if is_next { liking.sqrt() } else { liking }).max(1e-20).ln()
        };
        slots.iter().zip(rows).map(add).collect()
    }

    fn sequence(&self, slot: u32) -> Sequence {
        let (model, forecast, place) = (&self.subject.lists.ranker.sequence, &self.foresight.forecast, slot as usize);
        let Some(queries) = &self.foresight.queries else { return Sequence::zeroed() };
        let (bias, unit) =
            model.items.unit(place).map_or((model.new_bias, 0.0), |unit| (model.items.biases[place], unit));
        let products = if unit > 0.0 && place < forecast.chances.len() {
            forecast.products.each_ref().map(|products| products[place])
        } else {
            let vector = self.subject.vector(slot);
            queries.each_ref().map(|query| dot(query, &vector))
        };
        Sequence {
            chance: 1e5 * exp(products[0] + bias - forecast.log_total),
            products: products.map(|product| 10.0 * exp(product)),
            size: 127.0 * unit,
        }
    }

    fn person(&self) -> Person {
        let (Subject { lists, person, .. }, latest) = (self.subject, &self.latest);
        let (last, audiences) = (latest[0], lists.popularity.now(&lists.ranker));
        let pause = |place: usize| -> Seconds { latest[place].past.moment.0 - latest[place + 1].past.moment.0 };
        let is_repeat =
            |place: &usize| latest[..*place].iter().any(|later| later.past.slot == latest[*place].past.slot);
        // An item has one rating at most.
        let repeats = if person.rows.events.is_empty() { 0 } else { (0..latest.len()).filter(is_repeat).count() };
        let is_next = f32::from(self.horizon == Horizon::Next);
        Person {
            rows: person.rows.size() as f32,
            hours_away: is_next * self.gap as f32 / HOUR,
            seconds_paused: (0..latest.len() - 1).find(|&place| latest[place + 1].steps_back > 0).map_or(0, pause)
                as f32,
            session_length: (0..latest.len() - 1).take_while(|&place| pause(place) < SESSION).count() as f32,
            repetition: 5.0 * repeats as f32 / latest.len() as f32,
            last_step_size: last.step_size as f32,
            last_weight: 3.0 * last.past.weight,
            last_users: audiences.at_training(last.past.slot),
            last_users_lately: is_next * audiences.lately(last.past.slot, HalfLife::Long),
            steps: 0.0,
        }
    }
}
