//! An entry of a sparse vector.

/// A weight on another user, item or value, such as a trust edge's.
#[derive(Debug, Clone, Copy, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Link {
    pub to: u32,
    pub weight: f32,
}

impl Link {
    #[inline(always)]
    pub fn new(to: u32, weight: f32) -> Self {
        Self { to, weight }
    }
}
