//! Small made-up tables for the models' tests.

use crate::{
    dataset::{Described, Tables},
    domain::{Id, Rating, Scale},
    sample::Sample,
};

/// A rating wherever `stars` gives one, with users and items indexed by their numbers.
pub fn grid(users: usize, items: usize, stars: impl Fn(usize, usize) -> Option<f32>) -> Tables {
    let mut tables = Tables::new(Scale::STARS);
    let id = |number: usize| Id::trusted(&number.to_string());
    (0..items).for_each(|item| _ = tables.attributes_mut(crate::domain::Entity::Item, &id(item)));
    for (user, item) in (0..users).flat_map(|user| (0..items).map(move |item| (user, item))) {
        if let Some(stars) = stars(user, item) {
            tables.add_rating(&Rating { user: id(user), item: id(item), value: stars.into(), time: None });
        }
    }
    tables
}

pub fn sample() -> (Tables, [Described; 2]) {
    let mut tables = Sample::new(150, 100, 1).tables();
    tables.sort();
    let described = [&tables.users, &tables.items].map(|entities| Described::learn(entities));
    (tables, described)
}

/// One table of the default settings, such as `training.paper`.
pub fn settings<T: serde::de::DeserializeOwned>(table: &str) -> T {
    let defaults = config::File::from_str(include_str!("../../config/default.toml"), config::FileFormat::Toml);
    config::Config::builder().add_source(defaults).build().unwrap().get(table).unwrap()
}
