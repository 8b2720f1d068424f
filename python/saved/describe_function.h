// Says the signatures of a compiled Python function in words that a file can hold.
//
// The state that no variant assigns to is fixed when the function is saved: its tensors become weights, and all else is
// checked once and forgotten. A slot that some variant assigns to, or whose number is a symbol, becomes a cell.
#pragma once

#include "api/function.h"
#include "state/cpython.h"
#include "store/saved.h"

namespace fusee::saved {

/// `bound` are the first arguments of each call, as a method's `self`. They count as state, and `parameters` are the
/// others. Throws fusee::Error with the bare cause.
store::Saved describe_function(const api::Function& function, std::span<PyObject* const> bound,
                               const store::ParameterNames& parameters);

}  // namespace fusee::saved
