//! The tensor's third and fourth axes: when a rating was made, and what the user's trust circle thinks of the item.

use crate::{
    dataset::{Dataset, Link, Links, Rows, Seconds},
    math::{Tally, prefetch_at},
    models::{Known, neighbours::Columns},
};

/// Where the circle's mean residual passes from one level to the next. Level 0 is "no opinion".
const CUTS: [f32; 4] = [-0.25, -0.08, 0.08, 0.25];
/// A constant, unlike the data's mean, does not depend on the rating whose context is sought.
const TYPICAL_STARS: f32 = 3.5;
const ITEM_SHRINKAGE: f32 = 4.0;
const STEPS_PER_USER: usize = 20_000;

#[derive(Debug, Clone)]
pub struct Context {
    /// Quantiles of time. Later times fall in the last bin.
    pub edges: Vec<Seconds>,
    pub levels: usize,
    /// Each user's most similar users. With the users whom they trust, that is their circle. A saved
    /// model has them apart.
    pub similar: Links,
    pub user_means: Vec<f32>,
    pub item_sums: Vec<Deviations>,
}

/// Of one item's ratings from their users' means.
#[derive(Debug, Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Deviations {
    pub sum: f32,
    pub count: f32,
}

/// The similar users that were found on a part of the same rows, and the users as they were there.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub similar: &'a Links,
    pub users: &'a Known,
}

/// What a circle has said of one item.
#[derive(Debug, Clone, Copy, Default)]
pub struct Opinion {
    sum: f32,
    pub weight: f32,
}

impl Context {
    /// `similar_users` is `None` to leave the trust axis out.
    pub fn new(data: &Dataset, time_bins: usize, similar_users: Option<usize>, found: Option<Found>) -> Self {
        let (users, items) = (&data.ratings.users, &data.ratings.items);
        let mut times: Vec<_> =
            users.rows.entries().iter().step_by(1 + data.ratings.count() / 100_000).map(|entry| entry.time).collect();
        times.sort_unstable();
        let edges = (1..time_bins).map(|bin| times.get(bin * times.len() / time_bins).copied().unwrap_or(0)).collect();
        let mean = |row: &[crate::dataset::Entry]| {
            (row.iter().map(|entry| entry.stars).sum::<f32>() + 3.0 * TYPICAL_STARS) / (row.len() as f32 + 3.0)
        };
        let user_means: Vec<f32> = users.rows.iter().map(mean).collect();
        let sums = items.rows.iter().map(|row| Deviations {
            sum: row.iter().map(|entry| entry.stars - user_means[entry.other as usize]).sum(),
            count: row.len() as f32,
        });
        Self {
            edges,
            levels: if similar_users.is_some() { CUTS.len() + 2 } else { 1 },
            similar: similar_users.map_or_else(Links::default, |count| most_similar(data, count, found)),
            item_sums: sums.collect(),
            user_means,
        }
    }

    pub fn time_bins(&self) -> usize {
        self.edges.len() + 1
    }

    pub fn time_bin(&self, time: Seconds) -> usize {
        self.edges.partition_point(|&edge| edge < time)
    }

    /// The index of the (time, trust) cell.
    pub fn cell(&self, time: Seconds, level: usize) -> usize {
        self.time_bin(time) * self.levels + level
    }

    /// Starts loading what [`Self::hear`] reads of a member into the cache.
    #[inline(always)]
    pub fn prefetch(&self, member: u32) {
        prefetch_at(&self.user_means, member as usize);
    }

    fn deviation(&self, user: u32, stars: f32) -> f32 {
        stars - self.user_means.get(user as usize).unwrap_or(&TYPICAL_STARS)
    }

    /// Counts a rating by `member`, who has `weight` in the circle.
    #[inline(always)]
    pub fn hear(&self, opinion: &mut Opinion, Link { to: member, weight }: Link, stars: f32) {
        opinion.sum += weight * self.deviation(member, stars);
        opinion.weight += weight;
    }

    /// How much more the circle likes the item than everyone does, shrunk. `own` is a training rating to keep out of it.
    pub fn residual(&self, opinion: Opinion, item: u32, own: Option<(u32, f32)>) -> f32 {
        let Deviations { sum, count } = self.item_sums.get(item as usize).copied().unwrap_or_default();
        let (sum, count) = own.map_or((sum, count), |(user, stars)| (sum - self.deviation(user, stars), count - 1.0));
        (opinion.sum - opinion.weight * sum / (count + ITEM_SHRINKAGE)) / (opinion.weight + 1.0)
    }

    pub fn level(&self, opinion: Opinion, residual: f32) -> usize {
        if self.levels == 1 || opinion.weight == 0.0 { 0 } else { 1 + CUTS.partition_point(|&cut| cut <= residual) }
    }

    pub fn is_sound(&self) -> bool {
        [1, CUTS.len() + 2].contains(&self.levels)
    }
}

/// The paper's `w_uv`, with the penalty on popular items of its equation 1, scaled so that a user's nearest has weight 1.
/// N(u) is what u rated: taking what u liked would leak a rating into its own context.
fn most_similar(data: &Dataset, count: usize, found: Option<Found>) -> Links {
    let (users, items) = (&data.ratings.users.rows, Columns::new(&data.ratings.items));
    let shares: Vec<f32> = users.iter().map(|row| (row.len() as f32).sqrt().recip()).collect();
    Rows::build(
        users.len(),
        || Tally::new(users.len()),
        |tally, user| {
            // A few more ratings hardly change who is similar.
            if let Some(found) = found.filter(|found| found.users.had_most_of(user, users[user].len())) {
                return found.similar[user].to_vec();
            }
            items.tally_shared(tally, &users[user], STEPS_PER_USER, |raters| (1.0 + raters as f32).ln().recip());
            let mut nearest = tally.take_strongest(count, user, |other, sum| sum * shares[other]);
            let most = nearest.iter().map(|link| link.weight).fold(0.0, f32::max);
            nearest.iter_mut().for_each(|link| link.weight /= most);
            nearest
        },
    )
}

/// Finds the cells of many ratings of one user at a time, during training.
pub struct Levels<'a> {
    context: &'a Context,
    data: &'a Dataset<'a>,
    /// Each user's ratings in order of item.
    ratings: &'a Links,
    opinions: Vec<Opinion>,
}

impl<'a> Levels<'a> {
    pub fn new(context: &'a Context, data: &'a Dataset<'a>, ratings: &'a Links) -> Self {
        Self { context, data, ratings, opinions: vec![Opinion::default(); data.ratings.items.rows.len()] }
    }

    /// The level of each item for `user`, given with the user's own training rating of it, if any.
    pub fn of(&mut self, user: usize, items: &[(u32, Option<f32>)]) -> Vec<usize> {
        // Opinions of other items pile up unread, since each is cleared before it is wanted.
        items.iter().for_each(|&(item, _)| self.opinions[item as usize] = Opinion::default());
        let trusted = if self.context.levels > 1 { &self.data.trust[user] } else { &[] };
        for &member in self.context.similar[user].iter().chain(trusted) {
            let theirs = &self.ratings[member.to as usize];
            let mut hear = |&Link { to: item, weight: stars }: &Link| {
                self.context.hear(&mut self.opinions[item as usize], member, stars)
            };
            if theirs.len() <= 16 * items.len() {
                theirs.iter().for_each(hear);
            } else {
                let found =
                    items.iter().filter_map(|&(item, _)| theirs.binary_search_by_key(&item, |rating| rating.to).ok());
                found.for_each(|place| hear(&theirs[place]));
            }
        }
        let level = |&(item, own): &(u32, Option<f32>)| {
            let opinion = self.opinions[item as usize];
            self.context.level(opinion, self.context.residual(opinion, item, own.map(|stars| (user as u32, stars))))
        };
        items.iter().map(level).collect()
    }
}

/// Each user's ratings in order of item, for a [`Levels`].
pub fn in_item_order(data: &Dataset) -> Links {
    Rows::grouped(
        data.ratings
            .items
            .rows
            .cells()
            .map(|(item, entry)| (entry.other as usize, Link::new(item as u32, entry.stars))),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::fixtures;

    #[test]
    fn changing_a_rating_does_not_change_its_own_context() {
        let (mut tables, described) = fixtures::sample();
        let mut seen = std::collections::BTreeSet::new();
        for place in (0..tables.ratings.len()).step_by(tables.ratings.len() / 25) {
            let [low, high] = [1.0, 5.0].map(|stars| {
                tables.ratings[place].stars = stars;
                let (row, data) = (tables.ratings[place], Dataset::new(&tables, described.each_ref()));
                let context = Context::new(&data, 8, Some(50), None);
                Levels::new(&context, &data, &in_item_order(&data)).of(row.user.get(), &[(row.item.0, Some(stars))])
            });
            assert_eq!(low, high);
            seen.extend(low);
        }
        assert!(seen.len() >= 4, "the sample should reach most levels: {seen:?}");
    }
}
