// The tensors, values and modes that a trace cannot handle. Each function throws Untraceable for those.
#pragma once

#include <ATen/core/ivalue.h>

#include "runtime/modes.h"

namespace fusee::tracing {

/// Whether it is described in full by a storage, a dtype, sizes and strides.
bool is_plain(const at::Tensor& tensor);
void require_plain(const at::Tensor& tensor);

/// For an argument or a result of `op` that is not a tensor: it must mean the same on every call.
void require_constant(const c10::IValue& value, const std::string& op);

void require_plain(const runtime::Modes& modes);

}  // namespace fusee::tracing
