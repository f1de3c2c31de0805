//! The items.

use std::collections::BTreeSet;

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
    pub title: Option<SmolStr>,
    /// False for an index that is free.
    pub exists: bool,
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
    /// Apart from `items`, because a list copies it.
    pub available: FixedBitSet,
    pub index: AttributeIndex,
    pub attribute_names: BTreeSet<SmolStr>,
    pub words: Words,
    pub embeddings: Embeddings,
}

impl Catalogue {
    /// Sets an item's attributes, and adds it if it is new.
    pub fn describe(&mut self, id: &Id, attributes: &Attributes) -> ItemIx {
        let (index, map) = (ItemIx(self.ids.add(id)), attributes.to_map());
        self.items.resize_with(self.ids.len(), Item::default);
        self.available.grow(self.ids.len());
        self.available.set(index.get(), map.get(AVAILABLE) != Some(&false.into()));
        self.attribute_names.extend(map.keys().map(SmolStr::from));
        self.words.describe(index, &map);
        self.embeddings.describe(index, &map);
        let item = &mut self.items[index.get()];
        item.values = self.index.replace(index, &item.values, &AttributeValue::all_of(&map));
        item.title = map.get(TITLE).map(|title| title.as_str().map_or_else(|| title.to_string().into(), SmolStr::from));
        (item.exists, item.attributes) = (true, attributes.clone());
        index
    }

    /// Frees the index of an item that has no rows left.
    pub fn remove(&mut self, index: ItemIx) {
        let item = std::mem::take(&mut self.items[index.get()]);
        self.index.replace(index, &item.values, &[]);
        self.words.describe(index, &AttributeMap::new());
        self.embeddings.describe(index, &AttributeMap::new());
        self.available.remove(index.get());
        self.ids.remove(index.0);
    }
}
