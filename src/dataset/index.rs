//! Dense indexes for ids.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::domain::Id;

macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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

/// Numbers its keys in order of arrival, holding each once.
#[derive(Debug, Clone)]
pub struct Register<K = Id> {
    keys: Vec<K>,
    places: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
}

impl<K> Default for Register<K> {
    fn default() -> Self {
        Self { keys: Vec::new(), places: HashTable::new(), hasher: Default::default() }
    }
}

impl<K: Hash + Eq + Clone> Register<K> {
    pub fn find(&self, key: &K) -> Option<u32> {
        self.places.find(self.hasher.hash_one(key), |&place| self.keys[place as usize] == *key).copied()
    }

    pub fn add(&mut self, key: &K) -> u32 {
        self.find(key).unwrap_or_else(|| {
            let place = self.keys.len() as u32;
            self.keys.push(key.clone());
            let hash = |&place: &u32| self.hasher.hash_one(&self.keys[place as usize]);
            self.places.insert_unique(hash(&place), place, hash);
            place
        })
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
        let mut register = Self::default();
        for key in keys {
            register.add(&key);
        }
        register
    }
}

impl<K: Serialize> Serialize for Register<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.keys.serialize(serializer)
    }
}

impl<'de, K: Deserialize<'de> + Hash + Eq + Clone> Deserialize<'de> for Register<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Vec::deserialize(deserializer)?.into_iter().collect())
    }
}
