//! The ways in which having one item speaks for another, however long ago that was.

use ndarray::Array2;
use rayon::prelude::*;

use crate::{
    dataset::{Entry, Link, Links, Rows, Sides, UNDATED},
    math::{MatrixRows, dense},
    models::{
        Packed, Stopped, Tally,
        neighbours::{Columns, strongest},
    },
};

/// The links that an item keeps, since a list costs its history times this. A small catalogue gets up to `IN_ALL`.
const PER_ITEM: usize = 256;
const IN_ALL: usize = 1_000_000;
/// Of the links that go by counts alone, which matter most in the tail.
const MOST_TOGETHER: usize = 128;
const TOGETHER_IN_ALL: usize = 20_000_000;
/// An item with few users keeps this many links for each, so that a long tail stays small.
const PER_USER: usize = 24;
/// Past this many items, they keep fewer in proportion.
const LONG_TAIL: usize = 250_000;
/// Pairs of items counted for the linear model. Past that, users are sampled.
const MOST_PAIRS: usize = 3_000_000_000;
/// How many places apart two items of a user's history still count as close.
const REACH: usize = 10;
const STEPS_PER_LINK: usize = 60;
/// A segment of fewer users would show a newcomer what those few have.
const FEWEST_IN_SEGMENT: usize = 5;

/// Which links an item keeps.
struct Room<'a> {
    items: &'a Rows<Entry>,
    /// A link to a popular item is likelier to decide a list, so it needs less weight.
    importance: Vec<f32>,
}

impl<'a> Room<'a> {
    fn new(activity: &'a Sides) -> Self {
        let items = &activity.items.rows;
        Self { items, importance: items.iter().map(|row| (row.len() as f32 + 5.0).sqrt().sqrt()).collect() }
    }

    fn of(&self, item: usize) -> usize {
        (self.items[item].len() * (PER_USER * LONG_TAIL / self.items.len()).clamp(2, PER_USER))
            .min((IN_ALL / self.items.len()).clamp(PER_ITEM, 4 * PER_ITEM))
    }

    fn fill(&self, item: usize, most: usize, links: impl Iterator<Item = Link>) -> Vec<Link> {
        let others = links.filter(|link| link.to as usize != item);
        let mut kept = strongest(
            self.of(item).min(most),
            others.map(|Link { to: other, weight }| Link::new(other, weight * self.importance[other as usize])),
        );
        kept.iter_mut().for_each(|link| link.weight /= self.importance[link.to as usize]);
        kept
    }
}

/// EASE (Steck, 2019): a ridge regression of who has each item on who has the others.
pub(super) struct Regression {
    inverse: Array2<f32>,
    scales: Vec<f32>,
}

impl Regression {
    /// From the upper triangle of the counts that items share.
    pub fn solve(mut gram: Array2<f32>, penalty: f32) -> Result<Self, Stopped> {
        gram.diag_mut().mapv_inplace(|count| count + penalty);
        let started = std::time::Instant::now();
        let inverse = if gram.is_empty() { Some(gram) } else { dense::invert(gram) };
        let inverse = inverse
            .ok_or_else(|| Stopped::Failed("the ranker's system is singular: raise training.ranker.penalty".into()))?;
        tracing::debug!(items = inverse.nrows(), time = ?started.elapsed(), "inverted");
        Ok(Self { scales: inverse.diag().mapv(|value| -1.0 / value).to_vec(), inverse })
    }

    /// From one item to each.
    pub fn weights(&self, item: usize) -> impl Iterator<Item = f32> {
        self.inverse.at(item).iter().zip(&self.scales).map(|(value, scale)| value * scale)
    }
}

/// The [`Regression`] over users. Its dense solve is cubic, so it covers the head of the catalogue.
pub fn linear(activity: &Sides, size: usize, penalty: f32) -> Result<Packed, Stopped> {
    let ((head, gram), room) = (gram(activity, size), Room::new(activity));
    let regression = Regression::solve(gram, penalty)?;
    Ok(Packed::new(&Rows::build(
        head.last().map_or(0, |&last| last as usize + 1),
        || (),
        |(), item| {
            let Ok(line) = head.binary_search(&(item as u32)) else { return Vec::new() };
            let weights = head.iter().zip(regression.weights(line)).map(|(&other, weight)| Link::new(other, weight));
            room.fill(item, usize::MAX, weights)
        },
    )))
}

/// The most used items, and the upper triangle of the weighted counts of the users that they share.
fn gram(activity: &Sides, size: usize) -> (Vec<u32>, Array2<f32>) {
    let (users, items) = (&activity.users.rows, &activity.items.rows);
    let counts =
        items.iter().zip(0..).filter(|(row, _)| row.len() > 1).map(|(row, item)| Link::new(item, row.len() as f32));
    let head: Vec<u32> = strongest(size, counts).into_iter().map(|link| link.to).collect();
    let mut places = Rows::grouped(
        head.iter()
            .zip(0_u32..)
            .flat_map(|(&item, place)| items[item as usize].iter().map(move |entry| (entry.other as usize, place))),
    );
    let stride = 1 + places.iter().map(|row| row.len().pow(2) / 2).sum::<usize>() / MOST_PAIRS;
    places =
        places.iter().enumerate().map(|(user, row)| row.iter().copied().filter(move |_| user % stride == 0)).collect();
    // Heavy users would otherwise decide everything.
    let weight = |user: usize| (users[user].len() as f32 + 10.0).sqrt().recip();
    let mean = (0..users.len()).map(weight).sum::<f32>() / users.len().max(1) as f32;
    let weights: Vec<f32> = (0..users.len()).map(|user| stride as f32 * weight(user) / mean).collect();
    let mut gram = Array2::zeros((head.len(), head.len()));
    gram.flat_mut().par_chunks_mut(head.len().max(1)).enumerate().with_max_len(16).for_each(|(line, sums)| {
        for entry in &items[head[line] as usize] {
            let user = entry.other as usize;
            places[user]
                .iter()
                .rev()
                .take_while(|&&place| place as usize >= line)
                .for_each(|&place| sums[place as usize] += weights[user]);
        }
    });
    (head, gram)
}

/// How often two items come soon after one another in a user's history, against how common each is.
fn close_in_time(activity: &Sides) -> Links {
    let (users, items, room) = (&activity.users.rows, &activity.items, Room::new(activity));
    Rows::build(
        items.rows.len(),
        || Tally::new(items.rows.len()),
        |tally, item| {
            let stride = 1 + items.rows[item].len() / 20_000;
            for (entry, &place) in items.rows[item].iter().zip(&items.mirror[items.rows.span(item)]).step_by(stride) {
                let (history, place) = (users.span(entry.other as usize), place as usize);
                let near = &users.entries()
                    [place.saturating_sub(REACH).max(history.start)..(place + REACH + 1).min(history.end)];
                tally.add(
                    near.iter()
                        .filter(|other| other.time != UNDATED)
                        .map(|other| Link::new(other.other, stride as f32)),
                );
            }
            let size = |item: usize| items.rows[item].len() as f32 + 20.0;
            tally.take_strongest(room.of(item), item, |other, count| {
                count / (2.0 * REACH as f32 * (size(item) * size(other)).sqrt())
            })
        },
    )
}

/// How often two items share a user, against how common each is. Unlike the linear model, it reaches the tail.
fn sharing_users(activity: &Sides) -> Links {
    let (items, users, room) = (&activity.items.rows, Columns::new(&activity.users), Room::new(activity));
    Rows::build(
        items.len(),
        || Tally::new(items.len()),
        |tally, item| {
            users.tally_shared(tally, &items[item], STEPS_PER_LINK * room.of(item).clamp(1, PER_ITEM), |history| {
                1.0 / (history as f32 + 10.0)
            });
            let own = room.importance[item].powi(3);
            tally.take_strongest(room.of(item), item, |other, sum| sum / (own * room.importance[other]))
        },
    )
}

/// How often two items go together: in one user's history, and soon after one another in it.
pub fn together(activity: &Sides) -> Packed {
    let (items, room) = (activity.items.rows.len(), Room::new(activity));
    let per_user = (TOGETHER_IN_ALL / activity.count().max(1)).max(2);
    let parts = [(sharing_users(activity), 1.0), (close_in_time(activity), 1.5)];
    Packed::new(&Rows::build(
        items,
        || Tally::new(items),
        |tally, item| {
            for (links, weight) in &parts {
                tally.add(links[item].iter().map(|link| Link::new(link.to, weight * link.weight)));
            }
            room.fill(item, MOST_TOGETHER.min(per_user * activity.items.rows[item].len()), tally.drain())
        },
    ))
}

/// For each value of a user's attribute, the items of those users with the share that has each.
pub fn segments(activity: &Sides, user_values: &Rows<u32>) -> Links {
    let active = user_values.cells().filter(|(user, _)| !activity.users.rows[*user].is_empty());
    let members =
        Rows::grouped(active.map(|(user, &value)| (value as usize, Entry { other: user as u32, ..Entry::default() })));
    if members.is_empty() {
        return Links::default();
    }
    let users = Columns::new(&activity.users);
    Rows::build(
        members.len(),
        || Tally::new(activity.items.rows.len()),
        |tally, value| {
            let members = &members[value];
            if members.len() < FEWEST_IN_SEGMENT {
                return Vec::new();
            }
            users.tally_shared(tally, members, 200 * members.len().min(1000), |_| 1.0);
            tally.take_strongest(PER_ITEM, usize::MAX, |_, count| count / (members.len() as f32 + 10.0))
        },
    )
}
