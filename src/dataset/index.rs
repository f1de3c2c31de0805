//! Dense indexes for ids.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;

use crate::domain::Id;

/// Stands where there is no index. It is past the end of everything.
pub const NO_INDEX: u32 = u32::MAX;

macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub fn get(self) -> usize {
                self.0 as usize
            }
        }
    };
}

index_type!(
    /// A user's place in a [`Register`].
    UserIx
);
index_type!(
    /// An item's place in a [`Register`].
    ItemIx
);

/// Numbers its keys in order of arrival, holding each once. The place of a removed key goes to a later one.
#[derive(Debug, Clone)]
pub struct Register<K = Id> {
    keys: Vec<K>,
    places: HashTable<u32>,
    free: Vec<u32>,
    hasher: foldhash::fast::RandomState,
}

impl<K> Default for Register<K> {
    fn default() -> Self {
        Self { keys: Vec::new(), places: HashTable::new(), free: Vec::new(), hasher: Default::default() }
    }
}

impl<K: Hash + Eq + Clone> Register<K> {
    pub fn find(&self, key: &K) -> Option<u32> {
        self.places.find(self.hasher.hash_one(key), |&place| self.keys[place as usize] == *key).copied()
    }

    pub fn add(&mut self, key: &K) -> u32 {
        self.find(key).unwrap_or_else(|| {
            let place = self.free.pop().unwrap_or(self.keys.len() as u32);
            match self.keys.get_mut(place as usize) {
                Some(freed) => freed.clone_from(key),
                None => self.keys.push(key.clone()),
            }
            let hash = |&place: &u32| self.hasher.hash_one(&self.keys[place as usize]);
            self.places.insert_unique(hash(&place), place, hash);
            place
        })
    }

    /// Leaves a blank key that cannot be found.
    pub fn remove(&mut self, place: u32) -> K
    where
        K: Default,
    {
        let key = std::mem::take(&mut self.keys[place as usize]);
        if let Ok(entry) = self.places.find_entry(self.hasher.hash_one(&key), |&other| other == place) {
            entry.remove();
            self.free.push(place);
        }
        key
    }
}

impl<K> std::ops::Deref for Register<K> {
    type Target = [K];

    fn deref(&self) -> &[K] {
        &self.keys
    }
}

impl<K: Hash + Eq + Clone> FromIterator<K> for Register<K> {
    fn from_iter<I: IntoIterator<Item = K>>(keys: I) -> Self {
        let keys = keys.into_iter();
        let count = keys.size_hint().0;
        let mut register =
            Self { keys: Vec::with_capacity(count), places: HashTable::with_capacity(count), ..Self::default() };
        for key in keys {
            register.add(&key);
        }
        register
    }
}
