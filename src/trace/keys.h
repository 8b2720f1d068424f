// The dispatch keys that the hook takes, and what it does to keep them.
//
// From torch 2.16, `Fake` is shared with torch's own fake tensors. Their fallback may own it, `no_dispatch()` and
// `as_subclass` switch it off, and while it is on, composite operators take other paths than in eager. So there the
// upper key adds it to each call. It is on only for a `__torch_dispatch__`, whose operators skip the upper key.
#pragma once

#include <ATen/core/boxing/BoxedKernel.h>
#include <c10/core/DispatchKeySet.h>

#include "support/torch_version.h"

namespace fusee::tracing {

/// The one key below Python that also sees factories. It is included through TLS only: on a tensor, it would make
/// `is_fake()` true.
inline constexpr c10::DispatchKey kKey = c10::DispatchKey::Fake;
/// Its companion above autograd and autocast. Code that means to hide from the one hides from both.
inline constexpr c10::DispatchKey kUpperKey = c10::DispatchKey::DeferredInit;
inline constexpr c10::DispatchKeySet kBothKeys({kKey, kUpperKey});

inline constexpr bool kIsKeyShared = FUSEE_TORCH_IS_AT_LEAST(2, 16);

using KeyHandler = c10::BoxedKernel::BoxedKernelFunction_withDispatchKeys;

/// Gives each key its handler, for good. False if another library has one of them.
bool take_keys(KeyHandler* lower, KeyHandler* upper);

/// Whether this thread runs operators on fake tensors, as DTensor does to find the sizes of results.
bool is_for_fake_tensors();

}  // namespace fusee::tracing
