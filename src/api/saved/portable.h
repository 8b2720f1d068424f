// Says a variant's graph and boundary in the words of a file.
#pragma once

#include "api/variants.h"
#include "store/saved.h"

namespace fusee::api {

/// Fills in all but the outlines, and which inputs are absent. `is_argument` has a flag for each input but the windows.
/// Throws fusee::Error with the bare cause for what a file cannot hold.
store::Variant make_portable(const CompiledVariant& variant, const std::vector<bool>& is_argument);

/// The way back, for all but the tensors' own guards and the modes. Every input but the windows is checked through
/// `parameters`, unless it is absent.
runtime::Boundary make_boundary(const store::Variant& variant);

}  // namespace fusee::api
