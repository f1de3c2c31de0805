//! Numbers, logarithms and powers to about three digits, in plain arithmetic that a compiler can vectorize.

use std::f32::consts::{LN_2, LOG2_E};

const MANTISSA_BITS: u32 = 23;
const ONE: u32 = 1.0_f32.to_bits();

/// The upper half of an `f32`.
#[derive(Debug, Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Half(u16);

impl Half {
    /// The largest of them, or zero if that is more.
    #[inline(always)]
    pub fn most(halves: &[Self]) -> f32 {
        // Above zero, their bits sort as they do.
        Self(halves.iter().fold(0, |most, half| half.0.cast_signed().max(most)).cast_unsigned()).into()
    }
}

impl From<f32> for Half {
    #[inline(always)]
    fn from(number: f32) -> Self {
        Self((number.to_bits().wrapping_add(1 << 15) >> 16) as u16)
    }
}

impl From<Half> for f32 {
    #[inline(always)]
    fn from(half: Half) -> Self {
        Self::from_bits(u32::from(half.0) << 16)
    }
}

/// `ln(1 + |x|)` with the sign of `x`, which tames a long tail and keeps zero at zero.
#[inline(always)]
pub fn signed_log(x: f32) -> f32 {
    let bits = (1.0 + x.abs()).to_bits();
    let exponent = ((bits - ONE) >> MANTISSA_BITS).cast_signed() as f32;
    let rest = f32::from_bits(bits & ((1 << MANTISSA_BITS) - 1) | ONE) - 1.0;
    ((exponent + rest * (1.420_864_5 + rest * (-0.577_250_6 + rest * 0.156_386_1))) * LN_2).copysign(x)
}

/// It levels off far from zero, so that it is always finite.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest whole number in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    let power = x.clamp(-60.0, 60.0) * LOG2_E;
    let (whole, rest) = ((power + ROUNDER).to_bits(), power - ((power + ROUNDER) - ROUNDER));
    f32::from_bits((whole << MANTISSA_BITS).wrapping_add(ONE))
        * (1.0 + rest * (0.693_283 + rest * (0.242_211 + rest * 0.055_009)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_agree_with_the_exact_functions() {
        assert_eq!([Half::most(&[-9.0, 0.5, 2.0].map(Half::from)), Half::most(&[(-1.0).into()])], [2.0, 0.0]);
        for x in (-5000..5000).map(|step| step as f32 / 100.0) {
            assert!((f32::from(Half::from(x)) - x).abs() <= x.abs() / 256.0, "{x}");
            assert!((exp(x) / x.exp() - 1.0).abs() < 1e-3, "{x}");
            assert!((signed_log(x.powi(3)) - x.powi(3).abs().ln_1p().copysign(x)).abs() < 1e-3, "{x}");
        }
    }
}
