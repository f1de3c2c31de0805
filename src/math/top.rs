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
            self.kept.push((score, value));
            if self.kept.len() >= self.count.saturating_mul(2) {
                let before = &self.before;
                self.floor = self.kept.select_nth_unstable_by(self.count - 1, |a, b| order(a, b, before)).1.0;
                self.kept.truncate(self.count);
            }
        }
    }

    pub fn unordered(mut self) -> Vec<(f32, T)> {
        if self.kept.len() > self.count {
            self.kept.select_nth_unstable_by(self.count, |a, b| order(a, b, &self.before));
            self.kept.truncate(self.count);
        }
        self.kept
    }

    /// Best first.
    pub fn finish(mut self) -> Vec<(f32, T)> {
        self.kept.sort_unstable_by(|a, b| order(a, b, &self.before));
        self.kept.truncate(self.count);
        self.kept
    }
}

fn order<T>(a: &(f32, T), b: &(f32, T), before: impl Fn(&T, &T) -> Ordering) -> Ordering {
    b.0.partial_cmp(&a.0).unwrap_or(Ordering::Equal).then_with(|| before(&a.1, &b.1))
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
