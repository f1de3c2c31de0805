//! Lists: the best eligible items by affinity times the chance of liking.

use std::cell::RefCell;

use foldhash::HashMap;
use serde::Deserialize;

use super::{Engine, Filter, Person, Predictor};
use crate::{
    dataset::ItemIx,
    math::{Top, any_reaches, vectorized},
    models::ranker::Mix,
};

/// A rating above this is a like.
pub(super) const LIKED: f32 = 3.5;
/// When ranking by rating, the most that time, trust and the blend can lift an item above its steady prediction.
const MOST_LIFT: f32 = 1.0;
/// Items that are ruled out at a time.
const BLOCK: usize = 64;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RankBy {
    /// The chance of choosing the item and liking it.
    #[default]
    Relevance,
    /// The predicted rating alone, which favours niche items.
    Rating,
}

#[derive(Debug, Clone, Default)]
pub struct Query {
    pub n: usize,
    pub offset: usize,
    pub filter: Filter,
    pub include_seen: bool,
    /// From [`crate::models::Model::member`].
    pub member: Option<usize>,
    pub rank_by: RankBy,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Listed {
    pub item: ItemIx,
    pub score: f32,
}

thread_local! {
    static SCORES: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) };
}

impl Engine {
    pub fn recommend(&self, predictor: &Predictor, query: &Query) -> Vec<Listed> {
        let (person, member) = (predictor.person, query.member.unwrap_or(0));
        if query.rank_by == RankBy::Rating {
            let bound = |scores: &mut Vec<f32>| {
                scores.clear();
                scores.extend((0..self.catalogue.items.len() as u32).map(|item| {
                    self.steady(0, &predictor.taste.vectors[0], item) + predictor.sitting.offset + MOST_LIFT
                }));
            };
            let mut list = self.list(person, query, bound, |item, bound| {
                self.stars(&predictor.inputs(Some(ItemIx(item))), query.member).min(bound)
            });
            list.iter_mut().for_each(|listed| listed.score = self.scale.to_rating(listed.score) as f32);
            return list;
        }
        let power = self.model.ranker.mix.liking;
        let score = |item, affinity| Mix::score(affinity, (power * self.log_liking(person, member, item)).exp());
        self.list(person, query, |scores| self.served_affinity(person, scores), score)
    }

    /// The logarithm of the chance that the person rates the item above [`LIKED`].
    #[inline]
    pub fn log_liking(&self, person: &Person, member: usize, item: u32) -> f32 {
        let (factors, user) = (&self.model.members[member].1, &self.taste(person).vectors[member]);
        let stars = match &factors.tensor {
            None => self.steady(member, user, item),
            Some(tensor) => {
                let (vector, cell) =
                    (self.catalogue.vector(&self.model, member, item), tensor.context.cell(self.model.newest, 0));
                factors.mean + tensor.product(user, vector, cell) + self.catalogue.items[item as usize].shift
            }
        };
        // The logistic function stands in for the Gaussian tail. Noise is taken to be at least half a star.
        let odds = 1.7 * (stars - LIKED) * factors.learned.noise_precision.min(4.0).sqrt();
        -(1.0 + (-odds).min(30.0).exp()).ln()
    }

    /// The query's page of the order that `score` gives. `bound` fills in a number for each item that its score cannot
    /// exceed, so that few items need one.
    pub(super) fn list(
        &self,
        person: &Person,
        query: &Query,
        bound: impl FnOnce(&mut Vec<f32>),
        score: impl Fn(u32, f32) -> f32,
    ) -> Vec<Listed> {
        let mut eligible = self.eligible(&query.filter);
        person.seen().filter(|_| !query.include_seen).for_each(|item| eligible[item.get()] = false);
        let wanted = query.offset.saturating_add(query.n).min(eligible.len());
        SCORES.with_borrow_mut(|bounds| {
            bound(bounds);
            let mut list = match query.filter.caps.is_empty() {
                true => self.best(bounds, &eligible, wanted, &score),
                false => self.best_within_caps(&query.filter, eligible, wanted, |eligible, count| {
                    self.best(bounds, eligible, count, &score)
                }),
            };
            list.drain(..query.offset.min(list.len()));
            list
        })
    }

    fn best(&self, bounds: &[f32], eligible: &[bool], count: usize, score: impl Fn(u32, f32) -> f32) -> Vec<Listed> {
        let ids = &self.catalogue.ids;
        let mut top = Top::new(count, |a: &u32, b: &u32| ids[*a as usize].cmp(&ids[*b as usize]));
        vectorized(
            #[inline(always)]
            || {
                for (block, (bounds, eligible)) in bounds.chunks(BLOCK).zip(eligible.chunks(BLOCK)).enumerate() {
                    if !any_reaches(bounds, top.floor())
                        || !eligible.iter().fold(false, |any, &eligible| any | eligible)
                    {
                        continue;
                    }
                    for ((item, &bound), &eligible) in ((block * BLOCK) as u32..).zip(bounds).zip(eligible) {
                        if eligible && bound >= top.floor() {
                            top.offer(score(item, bound), item);
                        }
                    }
                }
            },
        );
        top.finish().into_iter().map(|(score, item)| Listed { item: ItemIx(item), score }).collect()
    }

    /// Goes down the order, and rules out every holder of a value once the value has had its share.
    fn best_within_caps(
        &self,
        filter: &Filter,
        mut eligible: Vec<bool>,
        wanted: usize,
        best: impl Fn(&[bool], usize) -> Vec<Listed>,
    ) -> Vec<Listed> {
        let (catalogue, mut list, mut used) = (&self.catalogue, Vec::new(), HashMap::<u32, usize>::default());
        while list.len() < wanted {
            let next = best(&eligible, 4 * wanted);
            if next.is_empty() {
                break;
            }
            for listed in next {
                if list.len() == wanted || !std::mem::take(&mut eligible[listed.item.get()]) {
                    continue;
                }
                list.push(listed);
                for &value in &self.item(listed.item).values {
                    let caps = filter.caps.iter().filter(|cap| cap.name == catalogue.traits[value as usize].name);
                    let Some(most) = caps.map(|cap| cap.most).min() else { continue };
                    if *used.entry(value).and_modify(|used| *used += 1).or_insert(1) == most {
                        catalogue.holders[value as usize].iter().for_each(|&item| eligible[item as usize] = false);
                    }
                }
            }
        }
        list
    }
}
