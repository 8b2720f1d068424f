// How the kernel of a Matmul reads its two factors.
//
// It reads through views and remaps. A right factor that is widened from a narrower type by a few cheap operations, as
// a quantised weight is, is *decoded*: computed as it is loaded, so that only its *codes* are in memory.
#pragma once

#include "kernels/matmul.h"
#include "schedule/storage.h"

namespace fusee::schedule {

/// The value that must be stored for the kernel to read operand 0 or 1.
graph::ValueId factor_source(const Storage& storage, const graph::Node& product, int operand);

/// All but the epilogue. Needs both sources to be stored.
kernels::Matmul describe_matmul(const Storage& storage, const graph::Node& product);

}  // namespace fusee::schedule
