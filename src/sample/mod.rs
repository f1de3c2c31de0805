//! Made-up data with real structure: films in genres, users with tastes, and trust among the like-minded.

mod audience;
mod shop;

use serde_json::json;

pub use audience::Audience;
pub use shop::Shopper;

use crate::{
    dataset::Tables,
    domain::{Attributes, Edge, Edit, Entity, Id, Rating, Scale, Time},
    math::{Random, Seed},
};

pub const GENRES: [&str; 6] = ["Action", "Comedy", "Drama", "Horror", "Romance", "Sci-Fi"];
const ADJECTIVES: [&str; 12] = [
    "Last", "Silent", "Crimson", "Hidden", "Broken", "Golden", "Endless", "Little", "Midnight", "Distant", "Second",
    "Paper",
];
const NOUNS: [[&str; 6]; 6] = [
    ["Convoy", "Heist", "Siege", "Pursuit", "Mission", "Outlaw"],
    ["Picnic", "Mix-Up", "Roommate", "Holiday", "Llama", "Reunion"],
    ["Harvest", "Verdict", "Inheritance", "Orchard", "Witness", "Winter"],
    ["Cellar", "Haunting", "Scarecrow", "Crypt", "Lodger", "Ritual"],
    ["Waltz", "Letter", "Promise", "Serenade", "Courtship", "Valentine"],
    ["Orbit", "Android", "Nebula", "Colony", "Signal", "Wormhole"],
];
/// The start of 2024.
const FIRST_SECOND: i64 = 1_704_067_200;

struct Film {
    genre: usize,
    quality: f32,
    style: f32,
}

struct Viewer {
    favourite: usize,
    generosity: f32,
    style: f32,
}

/// Users and items have the ids `1`, `2` and so on. User n and item n both belong to genre `(n − 1) % 6`.
pub struct Sample {
    viewers: Vec<Viewer>,
    films: Vec<Film>,
    seed: Seed,
}

fn id(index: usize) -> Id {
    Id::trusted(&(index + 1).to_string())
}

impl Sample {
    pub fn new(users: usize, items: usize, seed: u64) -> Self {
        let seed = Seed::new(seed);
        let mut random = seed.random();
        let films = (0..items)
            .map(|item| Film { genre: item % 6, quality: 0.5 * random.normal(), style: random.normal() })
            .collect();
        let viewers = (0..users)
            .map(|user| Viewer { favourite: user % 6, generosity: 0.3 * random.normal(), style: 0.4 * random.normal() })
            .collect();
        Self { viewers, films, seed }
    }

    pub fn attributes(&self) -> impl Iterator<Item = (Entity, Id, Attributes)> {
        let films = self.films.iter().enumerate().map(|(item, film)| {
            let (number, sequel) = (item / 6 % 72, item / (6 * 72));
            let sequel = if sequel == 0 { String::new() } else { format!(" {}", sequel + 1) };
            let title = format!(
                "The {} {}{sequel}",
                ADJECTIVES[(number + number / 12 + film.genre) % 12],
                NOUNS[film.genre][number % 6]
            );
            (Entity::Item, item, json!({"genres": [GENRES[film.genre]], "title": title, "year": 1970 + item * 37 % 55}))
        });
        // A club hints at a user's taste, for three users in four.
        let viewers = self.viewers.iter().enumerate().map(|(user, viewer)| {
            (Entity::User, user, json!({"club": GENRES[(viewer.favourite + usize::from(user / 6 % 4 == 3)) % 6]}))
        });
        films.chain(viewers).map(|(entity, index, json)| (entity, id(index), Attributes::trusted(&json.to_string())))
    }

    pub fn edges(&self) -> Vec<Edge> {
        let count = self.viewers.len();
        let trustees =
            |user: usize| (1..=5).map(move |step| (user, user + 6 * step)).filter(move |edge| edge.1 < count);
        (0..count)
            .flat_map(trustees)
            .map(|(truster, trustee)| Edge { truster: id(truster), trustee: id(trustee), weight: 1.0 })
            .collect()
    }

    /// About forty for each user, in order of time.
    pub fn ratings(&self) -> Vec<Rating> {
        self.history().into_iter().map(|(_, rating)| rating).collect()
    }

    fn history(&self) -> Vec<((usize, usize), Rating)> {
        let (mut random, mut ratings) = (self.seed.named("ratings").random(), Vec::new());
        for user in 0..self.viewers.len() {
            let (mut second, mut rated) = (FIRST_SECOND + random.below(300 * 86_400) as i64, Vec::new());
            for _ in 0..20 + random.below(60) {
                second += random.below(if rated.len() % 8 == 0 { 20 * 86_400 } else { 90 }) as i64;
                let item = self.choose(user, &mut random);
                let rating = self.rating((user, item), &mut random);
                if !rated.contains(&item) {
                    rated.push(item);
                    ratings.push(((user, item), Rating { time: Some(Time(second * 1000)), ..rating }));
                }
            }
        }
        ratings.sort_by_key(|(_, rating)| rating.time);
        ratings
    }

    /// An undated rating by anyone.
    pub fn next_rating(&self, random: &mut Random) -> Rating {
        let user = random.below(self.viewers.len());
        self.rating((user, self.choose(user, random)), random)
    }

    fn choose(&self, user: usize, random: &mut Random) -> usize {
        let genre = if random.fraction() < 0.45 { self.viewers[user].favourite } else { random.below(6) };
        ((random.fraction().powi(2) * (self.films.len() / 6) as f32) as usize * 6 + genre).min(self.films.len() - 1)
    }

    fn rating(&self, (user, item): (usize, usize), random: &mut Random) -> Rating {
        let (viewer, film) = (&self.viewers[user], &self.films[item]);
        let liking = [1.0, 0.1, -0.3, -0.9, -0.3, 0.1][(film.genre + 6 - viewer.favourite) % 6];
        let stars = 3.1 + liking + film.quality + viewer.generosity + viewer.style * film.style + 0.5 * random.normal();
        Rating { user: id(user), item: id(item), value: stars.round().clamp(1.0, 5.0).into(), time: None }
    }

    /// Everything, as a store takes it.
    pub fn edits(&self) -> Vec<Edit> {
        let describe = |(entity, id, attributes): (_, _, Attributes)| Edit::Describe {
            entity,
            id,
            patch: attributes.into(),
            replace: false,
        };
        let rows = self.edges().into_iter().map(Edit::Trust).chain(self.ratings().into_iter().map(Edit::Rate));
        self.attributes().map(describe).chain(rows).collect()
    }

    pub fn tables(&self) -> Tables {
        let mut tables = Tables::new(Scale::STARS);
        self.attributes().for_each(|(entity, id, attributes)| *tables.attributes_mut(entity, &id) = attributes);
        self.edges().iter().for_each(|edge| tables.add_edge(edge));
        self.ratings().iter().for_each(|rating| _ = tables.add_rating(rating));
        tables
    }
}
