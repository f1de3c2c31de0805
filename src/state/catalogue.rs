//! The items.

use std::{collections::BTreeSet, sync::Arc};

use fixedbitset::FixedBitSet;
use smol_str::SmolStr;
use thin_vec::ThinVec;

use super::{AttributeIndex, embeddings::Embeddings, raters::Raters, words::Words};
use crate::{
    dataset::{AttributeValue, ItemIx, Register, UserIx},
    domain::{AVAILABLE, AttributeMap, Attributes, Id, TITLE},
};

#[derive(Default)]
pub struct Item {
    pub attributes: Attributes,
    /// Its attributes' values, as places in the [`AttributeIndex`].
    pub values: Box<[u32]>,
    pub raters: Raters,
    /// The users who have interacted with it, in order of index.
    pub audience: ThinVec<UserIx>,
}

impl Item {
    /// Its raters and its audience. Someone who is in both counts twice.
    pub fn users(&self) -> usize {
        self.raters.len() + self.audience.len()
    }
}

#[derive(Default)]
pub(super) struct Catalogue {
    pub ids: Register,
    pub items: Vec<Item>,
    /// By item, as far as any has one.
    pub titles: Vec<Option<SmolStr>>,
    /// The indexes that are not free.
    pub in_use: FixedBitSet,
    /// Apart from `items`, because a list starts from it.
    pub available: Arc<FixedBitSet>,
    pub index: AttributeIndex,
    pub attribute_names: BTreeSet<SmolStr>,
    pub words: Words,
    pub embeddings: Embeddings,
}

impl Catalogue {
    /// Sets an item's attributes, and adds it if it is new.
    pub fn describe(&mut self, id: &Id, attributes: &Attributes) -> ItemIx {
        let item = self.set(id, attributes);
        self.embeddings.index();
        item
    }

    /// The same for a whole catalogue, whose embeddings are indexed once.
    pub fn describe_all(&mut self, ids: &[Id], attributes: &[Attributes]) {
        ids.iter().zip(attributes).for_each(|(id, attributes)| _ = self.set(id, attributes));
        self.embeddings.index();
    }

    fn set(&mut self, id: &Id, attributes: &Attributes) -> ItemIx {
        let (index, map) = (ItemIx(self.ids.add(id)), attributes.to_map());
        self.items.resize_with(self.ids.len(), Item::default);
        self.in_use.grow_and_insert(index.get());
        let available = Arc::make_mut(&mut self.available);
        available.grow(self.ids.len());
        available.set(index.get(), map.get(AVAILABLE) != Some(&false.into()));
        self.attribute_names.extend(map.keys().map(SmolStr::from));
        self.words.describe(index, &map);
        self.embeddings.describe(index, id, &map);
        self.entitle(index, map.get(TITLE));
        let item = &mut self.items[index.get()];
        item.values = self.index.replace(index, &item.values, &AttributeValue::all_of(&map));
        item.attributes = attributes.clone();
        index
    }

    fn entitle(&mut self, item: ItemIx, title: Option<&serde_json::Value>) {
        if title.is_some() || item.get() < self.titles.len() {
            self.titles.resize(self.titles.len().max(item.get() + 1), None);
            self.titles[item.get()] =
                title.map(|title| title.as_str().map_or_else(|| title.to_string().into(), SmolStr::from));
        }
    }

    /// Frees the index of an item that has no rows left.
    pub fn remove(&mut self, index: ItemIx) {
        let item = std::mem::take(&mut self.items[index.get()]);
        self.index.replace(index, &item.values, &[]);
        self.words.describe(index, &AttributeMap::new());
        self.embeddings.remove(index);
        self.entitle(index, None);
        self.in_use.remove(index.get());
        Arc::make_mut(&mut self.available).remove(index.get());
        self.ids.remove(index.0);
    }
}
