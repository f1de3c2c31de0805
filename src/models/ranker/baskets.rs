//! Which items go into one basket or session, against how common each is. Newer baskets count for more.

use std::cmp::Reverse;

use ndarray::Array2;
use rayon::prelude::*;

use super::{Ranker, links::Regression};
use crate::{
    dataset::{Link, Rows, Seconds, Tables},
    math::{MatrixRows, Seed, Tally},
    models::{Packed, Stopped},
};

/// Within this long of their last row, a person is still in their session.
pub const SESSION: Seconds = 1800;
/// A longer session is cut into baskets of this size, which bounds the pairs in it.
const LARGEST: usize = 128;
/// A basket's weight halves over this share of all baskets.
const HALF_LIFE: f32 = 0.3;
/// Of one item, the newest that are read.
const MOST_BASKETS: usize = 5000;
const LINKS_PER_ITEM: std::ops::RangeInclusive<usize> = 4..=128;
/// Items share about this many links by their use, or one for every two rows if that is more.
const LINKS_IN_ALL: usize = 1_000_000;
/// Counts are shrunk as if each item had this many more baskets.
const SHRINKAGE: f32 = 5.0;

/// The most used items also get a regression on each other (EASE), over the baskets that hold this many of the newest rows.
const HEAD: usize = 2000;
const REGRESSED_ROWS: usize = 2_000_000;
const PENALTY: f32 = 150.0;
const REGRESSION_WEIGHT: f32 = 1.5;

/// What a basket of this size says about each pair in it.
pub fn weight_of(size: usize) -> f32 {
    (size as f32).powf(-0.75)
}

/// Of an item that is in this many baskets.
pub fn rarity(baskets: f32) -> f32 {
    (baskets + SHRINKAGE).powf(-0.3)
}

/// From the weighted counts of the baskets that hold `both` items and the `first`, and the second's [`rarity`]. The power
/// above 1 lets one strong link outweigh several weak ones.
#[inline(always)]
pub fn link(both: f32, first: f32, rarity: f32) -> f32 {
    let share = both * rarity * (first + SHRINKAGE).powf(-0.8);
    share * share.sqrt()
}

pub fn fit(tables: &Tables) -> Result<Packed, Stopped> {
    let baskets = newest_first(tables);
    let freshness = |basket: usize| (-(basket as f32) / (HALF_LIFE * baskets.len() as f32)).exp2();
    let weights: Vec<f32> =
        (0..baskets.len()).map(|basket| freshness(basket) * weight_of(baskets[basket].len())).collect();
    let by_item =
        Rows::grouped(baskets.cells().map(|(basket, line)| (line.to as usize, Link::new(basket as u32, line.weight))));
    // A typical basket counts for 1, so that the shrinkage means the same in every store.
    let strength = |line: &Link| line.weight * line.weight;
    let typical_line =
        baskets.entries().iter().map(|line| f64::from(strength(line))).sum::<f64>() / baskets.entries().len() as f64;
    let unit =
        (baskets.len() as f64 / weights.iter().map(|&weight| f64::from(weight)).sum::<f64>() / typical_line) as f32;
    let count = |held: &[Link]| unit * held.iter().map(|line| strength(line) * weights[line.to as usize]).sum::<f32>();
    let counts: Vec<f32> = by_item.iter().map(count).collect();
    let rarities: Vec<f32> = counts.iter().map(|&count| rarity(count)).collect();
    let (head, newest) =
        (HEAD.min(by_item.len()), baskets.ends().partition_point(|&end| end as usize <= REGRESSED_ROWS));
    let mut gram = Array2::zeros((head, head));
    gram.flat_mut().par_chunks_mut(head.max(1)).enumerate().for_each(|(item, sums)| {
        for own in by_item[item].iter().take_while(|own| (own.to as usize) < newest) {
            let later = baskets[own.to as usize].iter().filter(|line| (item..head).contains(&(line.to as usize)));
            later.for_each(|line| sums[line.to as usize] += unit * own.weight * weights[own.to as usize] * line.weight);
        }
    });
    let regression = Regression::solve(gram, PENALTY)?;
    let per_row = (LINKS_IN_ALL as f32 / baskets.entries().len() as f32).max(0.5);
    let links = |tally: &mut Tally, item: usize| {
        let read = &by_item[item][..by_item[item].len().min(MOST_BASKETS)];
        for own in read {
            let weight = unit * own.weight * weights[own.to as usize];
            tally.add(baskets[own.to as usize].iter().map(|line| Link::new(line.to, weight * line.weight)));
        }
        let room =
            ((per_row * by_item[item].len() as f32) as usize).clamp(*LINKS_PER_ITEM.start(), *LINKS_PER_ITEM.end());
        let scale = counts[item] / count(read);
        let counted = tally.take_strongest(room, item, |other, both| link(scale * both, counts[item], rarities[other]));
        tally.add(counted);
        if item < head {
            tally.add(
                (0..).zip(regression.weights(item)).map(|(other, weight)| Link::new(other, REGRESSION_WEIGHT * weight)),
            );
        }
        tally.take_strongest(room, item, |_, weight| weight.max(0.0))
    };
    Ok(Packed::new(&Rows::build(by_item.len(), || Tally::new(by_item.len()), links)))
}

/// Each basket's items, once each, with the weight of their weightiest row.
fn newest_first(tables: &Tables) -> Rows<Link> {
    let rated = tables.ratings.iter().map(|row| (row.user, row.time, Link::new(row.item.0, Ranker::weight(row.stars))));
    let met = tables.welcome().map(|(row, kind)| (row.user, row.time, Link::new(row.item.0, kind.weight)));
    let welcome = rated.chain(met).filter(|(.., line)| line.weight > 0.0);
    let mut histories = Rows::grouped(welcome.map(|(user, time, line)| (user.get(), (time, line))));
    let mut baskets = Vec::new();
    for (user, history) in histories.rows_mut().into_iter().enumerate() {
        // Where a session is cut, chance decides which items of one moment stay together.
        let seed = Seed::new(user as u64);
        history.sort_unstable_by_key(|(time, line)| (*time, seed.with(line.to.into()).fraction().to_bits()));
        let sessions = history.chunk_by_mut(|a, b| b.0 - a.0 < SESSION);
        baskets.extend(sessions.flat_map(|session| session.chunks_mut(LARGEST)).map(|rows| (rows[0].0, rows)));
    }
    baskets.sort_by_key(|(time, _)| Reverse(*time));
    let mut all = Rows::default();
    for (_, rows) in baskets {
        rows.sort_unstable_by_key(|(_, line)| (line.to, Reverse(line.weight.to_bits())));
        all.push(rows.chunk_by(|a, b| a.1.to == b.1.to).map(|same| same[0].1));
    }
    all
}
