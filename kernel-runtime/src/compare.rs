//! How far apart two results are.

use half::{bf16, f16};
use kernel_ir::{Scalar, Type};

/// The greatest difference, relative to the greatest finite magnitude in `want`.
///
/// Integers must be equal, and NaNs and infinities in the same places, or it is infinite.
pub fn worst_error(ty: Type, got: &[u8], want: &[u8]) -> f64 {
    use bytemuck::pod_read_unaligned as read;
    let part = ty.scalar().real();
    let value: fn(&[u8]) -> f64 = match part {
        _ if got == want => return 0.0,
        Scalar::F16 => |bytes| read::<f16>(bytes).into(),
        Scalar::BF16 => |bytes| read::<bf16>(bytes).into(),
        Scalar::F32 => |bytes| read::<f32>(bytes).into(),
        Scalar::F64 => read,
        _ => return f64::INFINITY,
    };
    let (mut difference, mut scale) = (0.0_f64, f64::MIN_POSITIVE);
    for (got, want) in got.chunks_exact(part.bytes()).zip(want.chunks_exact(part.bytes())) {
        let (got, want) = (value(got), value(want));
        if got.is_finite() && want.is_finite() {
            difference = difference.max((got - want).abs());
            scale = scale.max(want.abs());
        } else if got != want && !(got.is_nan() && want.is_nan()) {
            return f64::INFINITY;
        }
    }
    difference / scale
}
