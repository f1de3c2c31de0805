//! Keeps what is costly to work out, within a bound on memory.

use std::{
    hash::Hash,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

/// What an entry takes besides its value, in bytes.
const OVERHEAD: usize = 96;
/// The cache is split into shards that each hold a few dozen values of this size, so that a large value fits one.
const LARGE_VALUE: usize = 4096;

pub trait Size {
    /// The bytes that it holds on the heap.
    fn heap_bytes(&self) -> usize;
}

impl<T> Size for Vec<T> {
    fn heap_bytes(&self) -> usize {
        self.capacity() * size_of::<T>()
    }
}

#[derive(Clone)]
struct BySize;

impl<K, V: Size> quick_cache::Weighter<K, Arc<V>> for BySize {
    fn weight(&self, _: &K, value: &Arc<V>) -> u64 {
        (OVERHEAD + size_of::<V>() + value.heap_bytes()) as u64
    }
}

/// Readers fill it, and only a writer makes an entry stale. So no answer depends on what it holds.
pub struct Cache<K, V> {
    values: quick_cache::sync::Cache<K, Arc<V>, BySize>,
    /// Spares a load the look-ups for each of its rows.
    is_used: AtomicBool,
}

impl<K: Hash + Eq, V: Size> Cache<K, V> {
    pub fn new(bytes: usize) -> Self {
        let values = quick_cache::sync::Cache::with_weighter(bytes / LARGE_VALUE, bytes as u64, BySize);
        Self { values, is_used: false.into() }
    }

    pub fn get_or(&self, key: K, work_out: impl FnOnce() -> V) -> Arc<V> {
        self.values.get(&key).unwrap_or_else(|| {
            let value = Arc::new(work_out());
            self.values.insert(key, value.clone());
            self.is_used.store(true, Relaxed);
            value
        })
    }

    pub fn remove(&mut self, key: &K) {
        if *self.is_used.get_mut() {
            self.values.remove(key);
        }
    }

    pub fn clear(&mut self) {
        if std::mem::take(self.is_used.get_mut()) {
            self.values.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_a_value_until_that_is_stale_and_stays_within_its_bytes() {
        let mut cache = Cache::new(1 << 20);
        assert_eq!([1, 2].map(|byte| cache.get_or(0, || vec![byte])[0]), [1, 1]);
        cache.remove(&0);
        assert_eq!(cache.get_or(0, || vec![3])[0], 3);
        cache.clear();
        (0..10_000).for_each(|key| assert_eq!(cache.get_or(key, || vec![0_u8; 1000])[0], 0));
        assert!((500..1049).contains(&cache.values.len()), "{}", cache.values.len());
    }
}
