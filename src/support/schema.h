// Questions about an operator's schema that several layers ask.
#pragma once

#include <ATen/core/function_schema.h>

namespace fusee {

/// Whether the schema marks it as written, as in `Tensor(a!)`. Some operators also write what they do not mark.
inline bool is_marked_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

}  // namespace fusee
