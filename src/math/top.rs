//! The best few of a stream.

use std::cmp::Ordering;

/// Room for more than this is made only once it is needed.
const USUAL_COUNT: usize = 128;

/// Keeps the `count` highest scores. `before` orders equal scores, so the result does not depend on the stream's order.
pub struct Top<T, F> {
    count: usize,
    kept: Vec<(f32, T)>,
    floor: f32,
    before: F,
}

impl<T, F: Fn(&T, &T) -> Ordering> Top<T, F> {
    pub fn new(count: usize, before: F) -> Self {
        Self {
            count,
            kept: Vec::with_capacity(2 * count.min(USUAL_COUNT)),
            floor: if count == 0 { f32::INFINITY } else { f32::MIN },
            before,
        }
    }

    /// Keeps only scores above zero.
    pub fn positive(self) -> Self {
        Self { floor: self.floor.max(f32::MIN_POSITIVE), ..self }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Nothing below this can get in any more.
    #[inline]
    pub fn floor(&self) -> f32 {
        self.floor
    }

    #[inline]
    pub fn offer(&mut self, score: f32, value: T) {
        if score >= self.floor {
            // Adding zero turns -0 into 0.
            self.kept.push((score + 0.0, value));
            if self.kept.len() >= self.count.saturating_mul(2) {
                self.cut();
            }
        }
    }

    /// Scores alone compare without a branch, so `before` is asked only where they tie.
    fn cut(&mut self) {
        let (count, before) = (self.count, &self.before);
        if self.kept.len() > count && count > 0 {
            let (_, &mut (floor, _), rest) = self.kept.select_nth_unstable_by(count - 1, higher);
            if rest.iter().any(|&(score, _)| score == floor) {
                self.kept.select_nth_unstable_by(count - 1, |a, b| higher(a, b).then_with(|| before(&a.1, &b.1)));
            }
            self.floor = floor;
        }
        self.kept.truncate(count);
    }

    pub fn unordered(mut self) -> Vec<(f32, T)> {
        self.cut();
        self.kept
    }

    /// Best first.
    pub fn finish(mut self) -> Vec<(f32, T)> {
        self.cut();
        self.kept.sort_unstable_by(higher);
        for tied in self.kept.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
            tied.sort_unstable_by(|a, b| (self.before)(&a.1, &b.1));
        }
        self.kept
    }
}

#[inline(always)]
fn higher<T>(a: &(f32, T), b: &(f32, T)) -> Ordering {
    b.0.total_cmp(&a.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_full_sort_ties_included() {
        let scored: Vec<(f32, u32)> = (0..500).rev().map(|n| ((n * 37 % 11) as f32, n)).collect();
        let mut sorted = scored.clone();
        sorted.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        for count in [0, 1, 7, 500, 900] {
            let mut top = Top::new(count, u32::cmp);
            scored.iter().for_each(|&(score, value)| top.offer(score, value));
            assert_eq!(top.finish(), sorted[..count.min(500)]);
        }
    }
}
