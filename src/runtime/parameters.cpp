#include "runtime/parameters.h"

namespace fusee::runtime {
namespace {

int64_t fetch(const Parameters::Source& source, std::span<const at::Tensor> tensors, const Words& numbers) {
  using Kind = Parameters::Source::Kind;
  if (source.kind == Kind::Number) return numbers[source.index];
  const at::Tensor& tensor = tensors[source.index];
  return (source.kind == Kind::Size ? tensor.sizes() : tensor.strides())[source.dim];
}

bool has_layout(const c10::TensorImpl& tensor, const Parameters::Input& input, Registers registers) {
  const c10::IntArrayRef sizes = tensor.sizes();
  const c10::IntArrayRef strides = tensor.strides();
  const bool is_empty = tensor.is_empty();
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] != input.sizes[dim].at(registers)) return false;
    if (!is_empty && sizes[dim] > 1 && strides[dim] != input.strides[dim].at(registers)) return false;
  }
  return true;
}

}  // namespace

Parameters::Input::Input(int position, const sym::Exprs& its_sizes, const sym::Exprs& its_strides,
                         sym::CalculatorBuilder& entry)
    : index(position) {
  for (const sym::Expr& size : its_sizes) sizes.emplace_back(size, entry);
  for (const sym::Expr& stride : its_strides) strides.emplace_back(stride, entry);
}

Mismatch Parameters::bind(std::span<const at::Tensor> tensors, Words& words) const {
  for (const Input& input : inputs) {
    if (tensors[input.index].dim() != std::ssize(input.sizes)) return {Mismatch::Cause::Layout, input.index};
  }
  const Words numbers = words;
  words.assign(count, 0);
  for (const Source& source : sources) words[source.slot] = fetch(source, tensors, numbers);

  RegisterFile registers;
  registers.resize_for_overwrite(entry.size());
  if (entry.run(0, {words.data(), words.size()}, {registers.data(), registers.size()}) != sym::Fit::Holds) {
    return {Mismatch::Cause::Condition};
  }
  for (const Input& input : inputs) {
    const c10::TensorImpl& tensor = *tensors[input.index].unsafeGetTensorImpl();
    if (!has_layout(tensor, input, {registers.data(), registers.size()})) return {Mismatch::Cause::Layout, input.index};
    if (!has_room(tensor, extent_of(tensor))) return {Mismatch::Cause::Storage, input.index};
  }
  return {};
}

}  // namespace fusee::runtime
