//! The items, indexed by their attributes.

use foldhash::HashMap;
use smol_str::SmolStr;

use super::raters::Raters;
use crate::{
    dataset::{ItemIx, Register, Trait, TraitValue, Vocabulary},
    domain::{AVAILABLE, Attributes, Id, TITLE},
    math::add_scaled,
    models::{Model, RESIDUAL_UNIT},
};

/// Changed attributes move a rated item's vector by half at this many ratings.
const ATTRIBUTE_BELIEF: f32 = 10.0;

#[derive(Default)]
pub struct Item {
    pub attributes: Attributes,
    pub title: Option<SmolStr>,
    pub(super) present: bool,
    /// Places in [`Catalogue::traits`] of what makes this item like others.
    pub(super) traits: Vec<u32>,
    /// The same of each exact value, for filters and caps.
    pub(super) values: Vec<u32>,
    pub(super) raters: Raters,
    pub(super) residual_sum: i64,
    /// A vector for each member of the model, if the item's traits are not the ones that it was trained with.
    moved: Vec<Vec<f32>>,
    /// What ratings since training have added to its bias.
    pub(super) shift: f32,
}

#[derive(Default)]
pub(super) struct Catalogue {
    pub ids: Register,
    pub items: Vec<Item>,
    /// These three are apart from `items` because every list scans them.
    pub available: Vec<bool>,
    pub popularity: Vec<i32>,
    pub trend: Vec<i32>,
    /// Counts the changes to which items there are and to their traits.
    pub edition: u64,
    pub total_popularity: i64,
    pub total_trend: i64,
    /// The model's vocabulary comes first.
    pub traits: Register<Trait>,
    /// For each trait, its items in order.
    pub holders: Vec<Vec<u32>>,
    /// For each attribute, its numbers with their traits.
    pub numbers: HashMap<SmolStr, Vec<(f64, u32)>>,
}

impl Item {
    pub fn rating_count(&self) -> usize {
        self.raters.len()
    }
}

impl Catalogue {
    pub fn new(model: &Model) -> Self {
        let mut catalogue = Self { ids: model.items.ids.clone(), ..Self::default() };
        catalogue.grow();
        for held in model.items.described.vocabulary.shared.iter() {
            catalogue.add_trait(held);
        }
        catalogue
    }

    fn grow(&mut self) {
        self.items.resize_with(self.ids.len(), Item::default);
        self.available.resize(self.ids.len(), false);
        self.popularity.resize(self.ids.len(), 0);
        self.trend.resize(self.ids.len(), 0);
    }

    /// The item's index, whether or not it is present.
    pub fn slot(&mut self, id: &Id) -> ItemIx {
        let item = ItemIx(self.ids.add(id));
        self.grow();
        item
    }

    fn add_trait(&mut self, held: &Trait) -> u32 {
        let place = self.traits.add(held);
        if place as usize == self.holders.len() {
            self.holders.push(Vec::new());
            if let TraitValue::Code(code) = &held.value {
                self.numbers
                    .entry(held.name.clone())
                    .or_default()
                    .extend(code.parse().ok().map(|number| (number, place)));
            }
        }
        place
    }

    /// Makes the item present with these attributes, or absent.
    pub fn describe(&mut self, model: &Model, index: ItemIx, attributes: Option<&Attributes>) {
        let map = attributes.map(Attributes::to_map).unwrap_or_default();
        let mut places = |traits: &mut dyn Iterator<Item = Trait>| {
            let mut places: Vec<u32> = traits.map(|held| self.add_trait(&held)).collect();
            places.sort_unstable();
            places
        };
        let traits = places(&mut model.items.described.vocabulary.traits(&map).into_iter().filter(Trait::is_telling));
        let values = places(&mut Vocabulary::default().traits(&map).into_iter());
        let item = &mut self.items[index.get()];
        self.edition += u64::from(item.present != attributes.is_some() || item.traits != traits);
        for &held in item.traits.iter().chain(&item.values) {
            let holders = &mut self.holders[held as usize];
            _ = holders.binary_search(&index.0).map(|place| holders.remove(place));
        }
        for &held in traits.iter().chain(&values) {
            let holders = &mut self.holders[held as usize];
            _ = holders.binary_search(&index.0).map_err(|place| holders.insert(place, index.0));
        }
        item.moved = moved(model, index, &traits);
        item.title = map.get(TITLE).map(|title| title.as_str().map_or_else(|| title.to_string().into(), SmolStr::from));
        (item.traits, item.values) = (traits, values);
        (item.present, item.attributes) = (attributes.is_some(), attributes.cloned().unwrap_or_default());
        self.available[index.get()] = attributes.is_some() && map.get(AVAILABLE) != Some(&false.into());
        self.update_shift(model, index);
    }

    /// The item's vector in one member of the model, without its shift.
    #[inline(always)]
    pub fn vector<'a>(&'a self, model: &'a Model, member: usize, item: u32) -> &'a [f32] {
        self.items[item as usize].moved.get(member).map_or_else(|| model.members[member].1.item(item), Vec::as_slice)
    }

    /// A shrunk sum of the residuals of the ratings that came or went since training.
    pub fn update_shift(&mut self, model: &Model, index: ItemIx) {
        let (item, trained) = (&self.items[index.get()], model.items.count(index.0));
        let sum = (item.residual_sum - model.residual_sums.get(index.get()).unwrap_or(&0)) as f32 * RESIDUAL_UNIT;
        let placed = self.vector(model, 0, index.0)[0] - model.lead().item(index.0)[0];
        let count = item.raters.len() as f32;
        self.items[index.get()].shift = (sum - placed * (count - trained as f32)) / (8.0 + count + trained as f32);
    }

    /// Counts activity on an item, or with a `sign` of −1 takes it back.
    pub fn count(&mut self, item: u32, freshness: u32, sign: i32) {
        self.popularity[item as usize] += sign;
        self.trend[item as usize] += sign * freshness as i32;
        self.total_popularity += i64::from(sign);
        self.total_trend += i64::from(sign) * i64::from(freshness);
    }
}

fn moved(model: &Model, item: ItemIx, traits: &[u32]) -> Vec<Vec<f32>> {
    let described = &model.items.described;
    let now = &traits[..traits.partition_point(|&held| (held as usize) < described.vocabulary.shared.len())];
    let then = if item.get() < model.items.counts.len() { &described.traits[item.get()] } else { &[] };
    if now == then {
        return Vec::new();
    }
    let share = ATTRIBUTE_BELIEF / (ATTRIBUTE_BELIEF + model.items.count(item.0) as f32);
    let vector = |(_, factors): &(_, crate::models::Factors)| {
        let mut vector = factors.item(item.0).to_vec();
        add_scaled(&mut vector, share, &factors.item_placement.place(now));
        add_scaled(&mut vector, -share, &factors.item_placement.place(then));
        vector
    };
    model.members.iter().map(vector).collect()
}
