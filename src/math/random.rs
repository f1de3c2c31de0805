//! Random numbers keyed by what they are for, so that the order of work cannot change them.

use rand::{Rng, RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::{Gamma, StandardNormal};

use super::{Block, LANES};

#[derive(Debug, Clone, Copy)]
pub struct Seed(u64);

pub struct Random(Xoshiro256PlusPlus);

impl Seed {
    pub fn new(seed: u64) -> Self {
        Self(0).with(seed)
    }

    /// An unrelated seed for each `key`, by the SplitMix64 finaliser.
    pub fn with(self, key: u64) -> Self {
        let mut bits = self.0.rotate_left(23).wrapping_add(key).wrapping_add(0x9e37_79b9_7f4a_7c15);
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(bits ^ (bits >> 31))
    }

    pub fn at(self, index: usize) -> Self {
        self.with(index as u64)
    }

    pub fn named(self, name: &str) -> Self {
        name.bytes().fold(self, |seed, byte| seed.with(byte.into()))
    }

    /// One number in 0..1.
    pub fn fraction(self) -> f64 {
        (self.0 >> 11) as f64 / (1_u64 << 53) as f64
    }

    pub fn random(self) -> Random {
        Random(Xoshiro256PlusPlus::seed_from_u64(self.0))
    }
}

impl Random {
    #[inline(always)]
    pub fn normal(&mut self) -> f32 {
        self.0.sample(StandardNormal)
    }

    /// Zero-mean noise of unit variance in sixteen lanes, each a sum of four uniform numbers. Its tails are lighter
    /// than a normal's, which a conditional mean cannot tell, and it costs a fifth as much.
    #[inline(always)]
    pub fn noise(&mut self) -> Block {
        let (mut words, mut noise) = ([0_u64; 8], [0.0; LANES]);
        for word in 0..words.len() {
            words[word] = self.0.next_u64();
        }
        let lanes: [u32; LANES] = bytemuck::cast(words);
        for lane in 0..LANES {
            let pairs = (lanes[lane] & 0x00ff_00ff) + ((lanes[lane] >> 8) & 0x00ff_00ff);
            noise[lane] = (((pairs & 0xffff) + (pairs >> 16)) as i32 - 510) as f32 / 147.8;
        }
        noise
    }

    /// A precision, given `count` values whose squares sum to `squares`. Both include the prior's share.
    pub fn precision(&mut self, count: f64, squares: f64) -> f32 {
        Gamma::new(count / 2.0, 2.0 / squares).map_or(f32::NAN, |gamma| self.0.sample(gamma) as f32)
    }

    pub fn fraction(&mut self) -> f32 {
        self.0.random()
    }

    #[inline(always)]
    pub fn bytes<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.0.fill_bytes(&mut bytes);
        bytes
    }

    pub fn shuffle<T>(&mut self, values: &mut [T]) {
        (1..values.len()).for_each(|place| values.swap(place, self.below(place + 1)));
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.random_range(0..end)
    }
}
