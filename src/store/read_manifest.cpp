#include <nlohmann/json.hpp>

#include "graph/spelling.h"
#include "runtime/gradient.h"
#include "store/graph_text.h"
#include "store/limits.h"
#include "store/manifest.h"
#include "store/read_variant.h"
#include "store/tensors.h"
#include "store/words.h"

namespace fusee::store {
namespace {

c10::SmallVector<int64_t, 5> read_dimensions(const Field& field) {
  c10::SmallVector<int64_t, 5> numbers;
  for (const Field& number : field.items(graph::kMostDimensions)) numbers.push_back(number.integer());
  return numbers;
}

at::Tensor read_tensor(const Field& field, std::span<const c10::Storage> blocks, std::span<const at::Tensor> earlier) {
  const c10::Storage& block = blocks[field["block"].position(blocks.size())];
  const runtime::Geometry geometry{{read_dtype(field["dtype"].text()), c10::kCPU, read_dimensions(field["sizes"]),
                                    read_dimensions(field["strides"])},
                                   field["offset"].integer()};
  if (geometry.sizes.size() != geometry.strides.size() || !lies_within(geometry, block.nbytes())) {
    field.reject("has one that does not lie within its block");
  }
  at::Tensor tensor = tensor_in(block, geometry);
  if (field["requires_grad"].flag()) {
    if (!tensor.is_floating_point() && !tensor.is_complex()) field["requires_grad"].reject("is set for integers");
    tensor.set_requires_grad(true);
  }
  if (const auto grad = field.find("grad")) {
    const at::Tensor& gradient = earlier[grad->position(earlier.size())];
    // Freeing a long chain of them would overflow the stack.
    if (runtime::gradient_of(gradient).defined()) grad->reject("has a gradient of its own");
    tensor.mutable_grad() = gradient;
  }
  return tensor;
}

Cell read_cell(const Field& field, std::span<const at::Tensor> tensors) {
  Filling filling;
  for (const Field& tensor : field["tensors"].items())
    filling.inputs.push_back(tensors[tensor.position(tensors.size())]);
  return {field["name"].text(), fill(read_outline(field["value"], {.inputs = filling.inputs.size()}), filling)};
}

}  // namespace

Saved read_manifest(const Archive& archive) {
  const nlohmann::json parsed = parse_manifest(archive.manifest);
  const Field manifest(parsed, "manifest");
  Saved saved{.name = manifest["name"].text(), .freeze = manifest["freeze"].flag()};
  for (const Field& name : manifest["parameters"].items()) saved.parameters.names.push_back(name.text());
  saved.parameters.positional = manifest["positional"].position(saved.parameters.names.size() + 1);

  std::vector<at::Tensor> tensors;
  for (const Field& tensor : manifest["tensors"].items())
    tensors.push_back(read_tensor(tensor, archive.blocks, tensors));
  for (const Field& cell : manifest["state"].items()) saved.state.push_back(read_cell(cell, tensors));

  // Each graph has a later block than the last, so that a small file cannot have one long text parsed many times.
  int64_t block = -1;
  for (const Field& variant : manifest["variants"].items(kMostVariants)) {
    block = variant["graph"].integer(block + 1, std::ssize(archive.blocks) - 1);
    const std::string_view text(static_cast<const char*>(archive.blocks[block].data()), archive.blocks[block].nbytes());
    saved.variants.push_back(read_variant(variant, read_graph(text), saved.state.size()));
  }
  if (saved.variants.empty()) manifest["variants"].reject("has none");
  return saved;
}

}  // namespace fusee::store
