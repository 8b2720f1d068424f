#include "runtime/boundary.h"
#include "runtime/gradient.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/variable.h>
#include <ranges>

namespace fusee::runtime {
namespace {

using As = Boundary::Result::As;
using From = Boundary::Result::From;

/// Undefined if the storage is too small for it.
at::Tensor open_window(const Boundary::Window& window, const at::Tensor& input) {
  Geometry geometry = window.geometry;
  geometry.offset += input.storage_offset();
  if (geometry.offset < 0) return {};
  if (static_cast<size_t>(geometry.bytes().end) <= input.storage().nbytes()) return alias(input, geometry);
  if (!window.grows || !input.storage().resizable()) return {};
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const c10::SmallVector<int64_t, 5> sizes = std::exchange(geometry.sizes, {0});
  return alias(input, geometry).resize_(sizes);
}

void restride(const at::Tensor& output, const Geometry& geometry) {
  c10::TensorImpl& impl = *output.unsafeGetTensorImpl();
  if (geometry.offset != 0 || !has_shape(impl, geometry)) {
    impl.set_sizes_and_strides(geometry.sizes, geometry.strides, geometry.offset);
  }
}

/// Gives `scratch` filled in, unless the result is the same in every call.
const Geometry& geometry_of(const Boundary::Result& result, Registers registers, Geometry& scratch) {
  if (!result.varying) return result.geometry;
  Layout& layout = scratch;
  if (const Layout& found = result.varying->shape.at(registers, layout); &found != &layout) layout = found;
  scratch.offset = result.varying->offset.at(registers);
  return scratch;
}

at::Tensor view_of(const at::Tensor& source, const Boundary::Result& result, const Layout& layout, int64_t offset) {
  // Without a history, the function has made this view with the grad mode off.
  const c10::AutoGradMode grad_mode(result.has_history || (c10::GradMode::is_enabled() && !source.requires_grad()));
  const at::Tensor base =
      result.has_history || source.requires_grad() == result.requires_grad ? source : source.detach();
  return base.as_strided(layout.sizes, layout.strides, offset);
}

at::Tensor rebuild(const Boundary::Result& result, const Geometry& geometry, const at::Tensor& source) {
  if (result.as == As::Restrided) restride(source, geometry);
  if (result.as == As::Itself || result.as == As::Restrided) return source;

  int64_t offset = geometry.offset;
  if (result.from == From::Input) offset += source.storage_offset() * source.element_size() / geometry.itemsize();
  if (result.as == As::View) return view_of(source, result, geometry, offset);
  at::Tensor made = alias(source, geometry, offset, result.keys.empty() ? source.key_set() : result.keys);
  if (result.as == As::Detached) {
    made.unsafeGetTensorImpl()->set_version_counter(source.unsafeGetTensorImpl()->version_counter());
  }
  return result.requires_grad ? made.set_requires_grad(true) : made;
}

/// Inputs may share a counter, and then each count has the writes to all of them. So all are read before any is set.
void bump_versions(std::span<const Boundary::VersionBump> bumps, const Tensors& inputs) {
  c10::SmallVector<std::pair<c10::VariableVersion, int64_t>, 16> versions;
  for (const Boundary::VersionBump& bump : bumps) {
    const c10::VariableVersion& counter = inputs[bump.input].unsafeGetTensorImpl()->version_counter();
    if (counter.enabled()) versions.emplace_back(counter, int64_t{counter.current_version()} + bump.count);
  }
  for (auto& [counter, version] : versions) counter.set_version(version);
}

Tensors rebuild_all(std::span<const Boundary::Result> results, Registers registers, const Tensors& inputs,
                    const Tensors& outputs) {
  Tensors made;
  Geometry scratch;
  for (const Boundary::Result& result : results) {
    if (result.from == From::Parts) {
      made.emplace_back();
      continue;
    }
    const Tensors& sources = result.from == From::Input ? inputs : (result.from == From::Output ? outputs : made);
    made.push_back(rebuild(result, geometry_of(result, registers, scratch), sources[result.index]));
  }
  return made;
}

void assemble(const Boundary& boundary, Tensors& results) {
  Tensors wrappers;
  for (const Boundary::Assembly& assembly : boundary.assemblies) {
    Tensors parts;
    for (const int part : assembly.parts) parts.push_back(results[part]);
    wrappers.push_back(assembly.form->put_together({parts.data(), parts.size()}));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const Boundary::Result& result = boundary.results[i];
    if (result.from != From::Parts) continue;
    results[i] = wrappers[result.index];
    if (result.requires_grad) results[i].set_requires_grad(true);
  }
}

bool is_sole_owner(const at::Tensor& tensor) {
  return tensor.defined() && torch::autograd::impl::is_tensor_stealable(tensor) && tensor.has_storage() &&
         tensor.storage().use_count() == 1 && tensor.storage().resizable();
}

void read_numbers(std::span<const Amount> numbers, Registers registers, Words& words) {
  words.clear();
  for (const Amount& number : numbers) words.push_back(number.at(registers));
}

}  // namespace

at::Tensor blank_tensor() { return at::detail::empty_cpu({0}, c10::kByte); }

at::Tensor Boundary::Held::lock() const {
  at::Tensor locked(tensor.lock());
  return locked.defined() && locked.use_count() > owners + (has_accumulator(locked) ? 1 : 0) ? locked : at::Tensor();
}

void Boundary::prepare_exit(const sym::Scope* scope) {
  sym::CalculatorBuilder builder(scope, sym::CalculatorBuilder::Checks::None);
  for (const Placement& placement : placements) {
    Result& result = results[placement.result];
    result.varying = {{result.geometry.dtype, result.geometry.device, placement.sizes, placement.strides, builder},
                      {placement.offset, builder}};
  }
  for (const sym::Expr& word : number_words) numbers.emplace_back(word, builder);
  exit = std::move(builder).finish();
}

Mismatch Boundary::enter(Tensors& inputs, Words& words) const {
  for (const Held& entry : held) {
    if (!inputs.emplace_back(entry.lock()).defined()) return {Mismatch::Cause::Dropped};
  }
  for (const int input : gradients) {
    at::Tensor gradient = gradient_of(inputs[input]);
    if (!gradient.defined()) return {Mismatch::Cause::Kind, input};
    inputs.push_back(std::move(gradient));
  }
  for (const Wrapper& wrapper : wrappers) {
    if (!wrapper.form->take_apart(at::Tensor(inputs[wrapper.input]), inputs))
      return {Mismatch::Cause::Form, wrapper.input};
  }
  if (const Mismatch mismatch = guards.check({inputs.data(), inputs.size()})) return mismatch;
  if (parameters.count > 0) {
    if (const Mismatch mismatch = parameters.bind({inputs.data(), inputs.size()}, words)) return mismatch;
  }
  for (const Pinned& entry : pinned) {
    const bool is_same = entry.tensor._unsafe_get_target() == inputs[entry.input].unsafeGetTensorImpl();
    if (!is_same && !entry.tensor.expired()) return {Mismatch::Cause::Identity, entry.input};
  }
  return open_windows(inputs);
}

Mismatch Boundary::open_windows(Tensors& inputs) const {
  for (const Window& window : windows) {
    inputs.push_back(open_window(window, inputs[window.input]));
    if (!inputs.back().defined()) return {Mismatch::Cause::Storage, window.input};
  }
  return guards.check_regions({inputs.data(), inputs.size()});
}

std::span<const at::Tensor> Boundary::operands(const Tensors& inputs, Tensors& scratch) const {
  if (wrappers.empty()) return {inputs.data(), inputs.size()};
  scratch = inputs;
  const at::Tensor blank = blank_tensor();
  for (const Wrapper& wrapper : wrappers) scratch[wrapper.input] = blank;
  return {scratch.data(), scratch.size()};
}

int Boundary::first_gradient() const {
  const int end = wrappers.empty() ? static_cast<int>(guards.tensors.size()) : wrappers.front().first_part;
  return end - static_cast<int>(gradients.size());
}

int Boundary::owner_of(int input) const {
  if (const int window = input - static_cast<int>(guards.tensors.size()); window >= 0) input = windows[window].input;
  // A part may also have been declared, and then the graph reads it there.
  const auto is_at = [&](int position) {
    return position == input || std::ranges::any_of(guards.same, [&](const Guards::Pair& pair) {
             return pair.first == input && pair.second == position;
           });
  };
  for (const Wrapper& wrapper : wrappers) {
    if (std::ranges::any_of(std::views::iota(0, wrapper.part_count),
                            [&](int part) { return is_at(wrapper.first_part + part); })) {
      return wrapper.input;
    }
  }
  return input;
}

void Boundary::lend_gradients(const Tensors& inputs, size_t output_count, Tensors& outputs) const {
  for (const GradientWrite& write : gradient_writes) {
    if (!write.discards_old || write.result < 0 || results[write.result].from != From::Output) continue;
    const at::Tensor& old = gradient_of(inputs[write.input]);
    if (!is_sole_owner(old)) continue;
    outputs.resize(output_count);
    outputs[results[write.result].index] = old;
  }
}

void Boundary::leave(const Tensors& inputs, Tensors& outputs, Words& words) const {
  const RegisterFile file = calculate(exit, words);
  const Registers registers(file.data(), file.size());
  read_numbers(numbers, registers, words);
  // Before any view is made, or autograd would take the view for older than the write.
  if (!bumps.empty()) bump_versions(bumps, inputs);
  for (const Flag& flag : flags) inputs[flag.input].set_requires_grad(flag.requires_grad);
  for (const Result& result : results) {
    if (result.requires_grad && result.as == As::Restrided) outputs[result.index].set_requires_grad(true);
  }
  if (results_are_outputs) {
    Geometry scratch;
    for (size_t i = 0; i < results.size(); ++i) restride(outputs[i], geometry_of(results[i], registers, scratch));
  } else {
    outputs = rebuild_all(results, registers, inputs, outputs);
    if (!assemblies.empty()) assemble(*this, outputs);
  }
  for (const Window& reshape : reshapes) {
    c10::TensorImpl& input = *inputs[reshape.input].unsafeGetTensorImpl();
    const Geometry& geometry = reshape.geometry;
    input.set_sizes_and_strides(geometry.sizes, geometry.strides, input.storage_offset() + geometry.offset);
  }
  for (const GradientWrite& write : gradient_writes) {
    inputs[write.input].mutable_grad() = write.result >= 0 ? outputs[write.result] : at::Tensor();
  }
  if (grad_mode) c10::GradMode::set_enabled(*grad_mode);
}

}  // namespace fusee::runtime
