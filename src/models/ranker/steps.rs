//! Each user's history as a series of steps. A step is all that they did at one moment: a click, or a basket.

use rayon::prelude::*;

use super::Ranker;
use crate::{
    dataset::{Rows, Tables},
    math::Seed,
};

/// An item in a history.
#[derive(Debug, Clone, Copy, Default)]
pub struct Visit {
    pub item: u32,
    /// How many steps came before its own, how many visits those hold, and how many its own holds.
    pub step: u32,
    pub earlier: u32,
    pub step_size: u32,
}

/// By user, oldest first. Only what shows interest in its item is there.
pub struct Steps(pub Rows<Visit>);

/// The items of a step have no order, so they get one that says nothing about them.
#[inline(always)]
pub fn place_in_step(item: u32) -> u32 {
    (Seed::new(item.into()).fraction() * f64::from(u32::MAX)) as u32
}

impl Steps {
    pub fn new(tables: &Tables) -> Self {
        let rated = tables.ratings.iter().filter(|row| Ranker::weight(row.stars) > 0.0);
        let met = tables.welcome().map(|(row, _)| row);
        let rated = rated.map(|row| (row.user.get(), ((row.time, 0), row.item.0)));
        let mut moments =
            Rows::grouped(rated.chain(met.map(|row| (row.user.get(), ((row.time, row.millis), row.item.0)))));
        let in_order =
            |rows: &mut [(_, u32)]| rows.sort_unstable_by_key(|&(moment, item)| (moment, place_in_step(item), item));
        moments.rows_mut().into_par_iter().for_each(in_order);
        let (mut histories, mut visits) = (Rows::with_capacity(moments.len(), moments.entries().len()), Vec::new());
        for rows in moments.iter() {
            for (step, rows) in (0..).zip(rows.chunk_by(|a, b| a.0 == b.0)) {
                let items = || rows.chunk_by(PartialEq::eq).map(|repeats| repeats[0].1);
                let (earlier, step_size) = (visits.len() as u32, items().count() as u32);
                visits.extend(items().map(|item| Visit { item, step, earlier, step_size }));
            }
            histories.push(visits.drain(..));
        }
        Self(histories)
    }

    /// Whether enough visits follow an earlier step to learn what comes next.
    pub fn have_order(&self) -> bool {
        20 * self.0.entries().iter().filter(|visit| visit.step > 0).count() > self.0.entries().len()
    }

    /// By item: the user of each visit to it, and the visit's place in their history.
    pub fn places(&self) -> Rows<(u32, u32)> {
        Rows::grouped(self.0.iter().zip(0_u32..).flat_map(|(visits, user)| {
            visits.iter().zip(0_u32..).map(move |(visit, place)| (visit.item as usize, (user, place)))
        }))
    }

    /// How often each of the first `items` was visited.
    pub fn counts(&self, items: usize) -> Vec<f32> {
        let mut counts = vec![0.0; items];
        let visited = self.0.entries().iter().map(|visit| visit.item as usize);
        visited.filter(|&item| item < items).for_each(|item| counts[item] += 1.0);
        counts
    }
}
