//! Which items come after, before and beside each item in users' histories.

use bytemuck::{Pod, Zeroable};

use super::Steps;
use crate::{
    dataset::{Link, Rows},
    models::strongest,
};

/// How many visits apart two items of a history may be.
const REACH: usize = 40;
pub const MOST_PER_ITEM: usize = 200;
/// An item with few visits keeps few links, so that all of them together stay within about this many.
const MOST_IN_ALL: usize = 6_000_000;
/// The visits that are read for one item. Past that, they are sampled.
const MOST_VISITS: usize = 4000;
/// Counts are shrunk as if each item had this many more visits.
const SHRINKAGE: f32 = 3.0;
/// A count is divided by this power of its own item's visits, and by the rest of 1 of the other's.
const OWN_POWER: f32 = 0.6;

/// The ways in which one item leads to another, as places in a link's weights.
pub const NEXT: usize = 0;
pub const AFTER: usize = 1;
pub const BEFORE: usize = 2;
pub const BESIDE: usize = 3;

/// Each weight is its item's unit times the square of a byte, which keeps small ones apart.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Transition {
    pub to: u32,
    pub roots: [u8; 4],
}

#[derive(Debug, Clone, Default)]
pub struct Transitions {
    /// By item, strongest first.
    pub links: Rows<Transition>,
    pub units: Vec<f32>,
}

/// Of all four weights together.
#[inline(always)]
pub fn strength(weights: &[f32; 4]) -> f32 {
    weights[AFTER] + 0.5 * weights[BEFORE] + weights[BESIDE]
}

impl Transitions {
    pub fn fit(steps: &Steps, items: usize) -> Self {
        let (histories, counts) = (&steps.0, steps.counts(items));
        let (places, per_visit) = (steps.places(), MOST_IN_ALL as f32 / histories.entries().len().max(1) as f32);
        let rarities: Vec<f32> = counts.iter().map(|count| (count + SHRINKAGE).powf(OWN_POWER - 1.0)).collect();
        let link = |(sums, met): &mut (Vec<[f32; 4]>, Vec<u32>), item: usize| {
            let stride = 1 + places[item].len() / MOST_VISITS;
            for &(user, place) in places[item].iter().step_by(stride) {
                count_around(&histories[user as usize], place as usize, sums, met);
            }
            let scale = stride as f32 * (counts[item] + SHRINKAGE).powf(-OWN_POWER);
            let weights = |other: u32| sums[other as usize].map(|sum| sum * scale * rarities[other as usize]);
            let others = met.iter().filter(|&&other| other as usize != item);
            let room = MOST_PER_ITEM.min((per_visit * places[item].len() as f32).ceil() as usize);
            let mut kept = strongest(room, others.map(|&other| Link::new(other, strength(&weights(other)))));
            kept.sort_by(|a, b| b.weight.total_cmp(&a.weight));
            let unit = kept.iter().flat_map(|link| weights(link.to)).fold(0.0, f32::max) / (255.0 * 255.0);
            let packed = |link: &Link| Transition {
                to: link.to,
                roots: weights(link.to).map(|weight| (weight / unit).sqrt().round() as u8),
            };
            // The unit travels in front of the links.
            let row = [bytemuck::cast([unit, 0.0])].into_iter().chain(kept.iter().map(packed)).collect();
            met.drain(..).for_each(|other| sums[other as usize] = [0.0; 4]);
            row
        };
        let rows: Rows<Transition> = Rows::build(places.len(), || (vec![[0.0; 4]; items], Vec::new()), link);
        Self {
            units: rows.iter().map(|row| f32::from_bits(row[0].to)).collect(),
            links: rows.iter().map(|row| row[1..].iter().copied()).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.units.is_empty()
    }

    /// An item's links as they are kept, and their unit.
    #[inline(always)]
    pub fn packed(&self, item: u32) -> (&[Transition], f32) {
        (&self.links[item as usize], self.units.get(item as usize).copied().unwrap_or(0.0))
    }

    /// An item's links with their four weights, strongest first.
    #[inline(always)]
    pub fn of(&self, item: u32) -> impl Iterator<Item = (u32, [f32; 4])> {
        let (links, unit) = self.packed(item);
        let weight = move |root: u8| unit * f32::from(root) * f32::from(root);
        links.iter().map(move |link| (link.to, link.roots.map(weight)))
    }

    pub(super) fn is_sound(&self, items: usize) -> bool {
        self.units.iter().all(|unit| unit.is_finite())
            && self.links.entries().iter().all(|link| (link.to as usize) < items)
    }
}

/// Adds what lies around one visit to the sums, and lists in `met` each item that is new to them.
fn count_around(history: &[super::steps::Visit], place: usize, sums: &mut [[f32; 4]], met: &mut Vec<u32>) {
    let (visit, beside) = (history[place], (history.len().min(2 * REACH) as f32).sqrt().recip());
    for other in &history[place.saturating_sub(REACH)..history.len().min(place + REACH + 1)] {
        let sum = &mut sums[other.item as usize];
        if sum[BESIDE] == 0.0 {
            met.push(other.item);
        }
        // A large basket says less about each pair in it.
        let sizes = visit.step_size as f32 * other.step_size as f32;
        let share = if sizes == 1.0 { 1.0 } else { sizes.sqrt().sqrt().recip() };
        let fading = share / other.step.abs_diff(visit.step).max(1) as f32;
        sum[NEXT] += f32::from(other.step == visit.step + 1) * share;
        sum[AFTER] += f32::from(other.step >= visit.step) * fading;
        sum[BEFORE] += f32::from(other.step <= visit.step) * fading;
        sum[BESIDE] += beside;
    }
}
