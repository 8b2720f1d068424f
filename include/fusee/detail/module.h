// torch::nn modules. They are told by their members, to spare every user torch/nn's headers.
#pragma once

#include <fusee/detail/flat.h>

namespace fusee::detail {

/// A module's holder, or a pointer to a module.
template <typename T>
concept ModuleHandle = requires(const T& handle) {
  handle->is_training();
  handle->children();
};

/// Parameters and buffers need no listing: they are closed-over tensors like any other.
template <typename Module>
void add_module_tree(Flat& flat, const Module& module) {
  flat.add_bits(&module);
  flat.add_bits(module.is_training());
  for (const auto& child : module.children()) add_module_tree(flat, *child);
}

}  // namespace fusee::detail
