// Instructions of AVX-512 that have no portable spelling, on any number of lanes.
#pragma once

#include <array>

#include "codegen/math/real.h"

namespace fusee::codegen::math::avx512 {

inline bool is_available(Real x) { return x.emitter()->features.avx512; }

/// `x * 2^floor(n)`, with one rounding.
Real scalef(Real x, Real n);
/// `floor(log2(|x|))`, also for subnormals, zeros and infinities.
Real getexp(Real x);
/// x scaled by a power of two into [0.75, 1.5). One for zeros and infinity, and NaN below zero.
Real getmant(Real x);
/// The entry at the lowest four bits of `index`, which are those of a float.
Real lookup(const std::array<float, 16>& table, Bits index);

}  // namespace fusee::codegen::math::avx512
