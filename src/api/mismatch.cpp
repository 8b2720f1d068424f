#include "api/mismatch.h"

#include <algorithm>

#include "sym/diagnosis.h"

namespace fusee::api {
namespace {

using Cause = runtime::Mismatch::Cause;

constexpr size_t kMaxBranchLines = 4;

template <typename Value>
std::string is_and_was(const Value& now, const Value& before) {
  return c10::str(" is ", now, ", and was ", before);
}

std::string flag_is(const char* flag, bool now) {
  return c10::str(".", flag, is_and_was<const char*>(now ? "True" : "False", now ? "False" : "True"));
}

std::string gained_or_lost(bool has, const char* what) { return c10::str(has ? " has gained " : " has lost ", what); }

/// This and its like give what follows a tensor's name.
std::string tell_kind(const runtime::TensorGuard& was, const at::Tensor& tensor) {
  const runtime::TensorGuard now = runtime::TensorGuard::of(tensor, /*with_shape=*/false);
  if (now.layout.device != was.layout.device)
    return c10::str(" is on ", now.layout.device, ", and was on ", was.layout.device);
  if (now.requires_grad != was.requires_grad) return flag_is("requires_grad", now.requires_grad);
  if (now.has_history != was.has_history) return flag_is("is_leaf", !now.has_history);
  if (now.has_tangent != was.has_tangent) return gained_or_lost(now.has_tangent, "a forward-mode tangent");
  if (was.has_grad && now.has_grad != was.has_grad) return gained_or_lost(*now.has_grad, "its .grad");
  if (const size_t hooks = runtime::count_hooks(tensor); was.hooks && hooks != *was.hooks)
    return gained_or_lost(hooks > *was.hooks, "a hook");
  if (tensor.is_inference() == was.keys.has_any(c10::autograd_dispatch_keyset_with_ADInplaceOrView))
    return flag_is("is_inference()", tensor.is_inference());
  if (now.keys == was.keys) return " is a view, and was not";
  return c10::str(" is another kind of tensor: its set of dispatch keys", is_and_was(now.keys, was.keys));
}

std::string tell_shape(const runtime::Layout& was, const at::Tensor& tensor) {
  if (!tensor.sizes().equals(was.sizes)) return ".shape" + is_and_was<c10::IntArrayRef>(tensor.sizes(), was.sizes);
  return ".stride()" + is_and_was<c10::IntArrayRef>(tensor.strides(), was.strides);
}

/// `words` are the free parameters, unless the tensor has another rank.
std::string tell_symbolic_shape(const runtime::Parameters& parameters, const Rejection& rejection) {
  const int position = rejection.mismatch.input;
  const auto& input = *std::ranges::find(parameters.inputs, position, &runtime::Parameters::Input::index);
  const at::Tensor& tensor = rejection.inputs[position];
  if (tensor.dim() != std::ssize(input.sizes)) return ".dim()" + is_and_was<int64_t>(tensor.dim(), input.sizes.size());

  const runtime::RegisterFile registers = runtime::calculate(parameters.entry, rejection.words);
  runtime::Layout expected;
  for (int dim = 0; dim < tensor.dim(); ++dim) {
    expected.sizes.push_back(input.sizes[dim].at(registers));
    expected.strides.push_back(input.strides[dim].at(registers));
    if (tensor.size(dim) == expected.sizes[dim]) continue;
    return c10::str(".size(", dim, ") is ", tensor.size(dim), ", and the trace needs ", expected.sizes[dim]);
  }
  return c10::str(".stride() is ", tensor.strides(), ", and the trace needs ", c10::IntArrayRef(expected.strides));
}

std::string tell_layout(const runtime::Boundary& boundary, const Rejection& rejection) {
  const runtime::TensorGuard& was = boundary.guards.tensors[rejection.mismatch.input];
  const at::Tensor& tensor = rejection.inputs[rejection.mismatch.input];
  if (tensor.device() != was.layout.device) return tell_kind(was, tensor);
  if (tensor.scalar_type() != was.layout.dtype)
    return is_and_was(c10::getDtypeNames(tensor.scalar_type()).first, c10::getDtypeNames(was.layout.dtype).first);
  return was.has_shape ? tell_shape(was.layout, tensor) : tell_symbolic_shape(boundary.parameters, rejection);
}

std::string tell_storage(const runtime::TensorGuard& was, const at::Tensor& tensor) {
  if (!was.offset || *was.offset == tensor.storage_offset()) return " has a smaller storage than the trace needs";
  return ".storage_offset()" + is_and_was(tensor.storage_offset(), *was.offset);
}

std::string tell_identity(const runtime::Guards& guards, const Rejection& rejection,
                          std::span<const std::string> names) {
  const int input = rejection.mismatch.input;
  const auto is_same_as = [&](int other) { return rejection.inputs[other].is_same(rejection.inputs[input]); };
  for (const auto& [first, second] : guards.same) {
    if (second == input && !is_same_as(first)) return c10::str(" and ", names[first], " are two tensors, and were one");
  }
  for (const int other : guards.distinct) {
    if (other != input && is_same_as(other)) return c10::str(" and ", names[other], " are one tensor, and were two");
  }
  return " is another tensor, and the function may also close over the one that it was";
}

std::string tell_condition(const sym::Diagnosis& diagnosis, const runtime::Words& free) {
  const std::optional<sym::Breach> breach = diagnosis.broken_guard(free);
  if (!breach) return "a size or a number is too large to compute with in 64 bits";
  return c10::str(breach->values, ", and the trace relies on ", breach->condition,
                  breach->location.empty() ? "" : " (" + breach->location + ")");
}

std::string name_or_number(std::span<const std::string> names, const char* noun, size_t index) {
  return index < names.size() ? names[index] : c10::str(noun, " ", index);
}

}  // namespace

std::vector<std::string> name_inputs(const runtime::Boundary& boundary, const Labels& labels) {
  const size_t declared = boundary.first_gradient() - boundary.held.size();
  std::vector<std::string> names;
  while (names.size() < declared) names.push_back(name_or_number(labels.tensors, "tensor", names.size()));
  while (names.size() < declared + boundary.held.size())
    names.push_back(c10::str("closed-over tensor ", names.size() - declared));
  for (const int input : boundary.gradients) names.push_back(names[input] + ".grad");
  for (const runtime::Boundary::Wrapper& wrapper : boundary.wrappers) {
    for (int part = 0; part < wrapper.part_count; ++part)
      names.push_back(c10::str(names[wrapper.input], ".part", part));
  }
  for (const runtime::Boundary::Window& window : boundary.windows) names.push_back(names[window.input]);
  return names;
}

std::vector<std::string> name_parameters(const runtime::Boundary& boundary, const Labels& labels) {
  return name_parameters(boundary.parameters, name_inputs(boundary, labels), labels.numbers);
}

std::vector<std::string> name_parameters(const runtime::Parameters& parameters, std::span<const std::string> inputs,
                                         std::span<const std::string> numbers) {
  using Kind = runtime::Parameters::Source::Kind;
  std::vector<std::string> names(parameters.count);
  for (const auto& [kind, index, dim, slot] : parameters.sources) {
    names[slot] = kind == Kind::Number ? name_or_number(numbers, "number", index)
                                       : c10::str(inputs[index], kind == Kind::Size ? ".size(" : ".stride(", dim, ")");
  }
  return names;
}

std::string tell_mismatch(const Rejection& rejection, Invocation& call, const Signature& signature,
                          const runtime::Boundary& boundary, const sym::Scope* scope) {
  const auto [cause, input] = rejection.mismatch;
  if (cause == Cause::Signature) return call.tell_difference(signature);
  if (cause == Cause::Modes) return tell_change(runtime::Modes::current(), boundary.guards.modes);
  if (cause == Cause::Dropped) return "a closed-over tensor was replaced";
  const Labels labels = call.label(signature);
  if (cause == Cause::Condition) return tell_condition({*scope, name_parameters(boundary, labels)}, rejection.words);

  const std::vector<std::string> names = name_inputs(boundary, labels);
  const std::string& name = names[input];
  switch (cause) {
    case Cause::Kind: return name + tell_kind(boundary.guards.tensors[input], rejection.inputs[input]);
    case Cause::Form: return name + " is a wrapper of another type, context, size or set of dispatch keys";
    case Cause::Layout: return name + tell_layout(boundary, rejection);
    case Cause::Storage: return name + tell_storage(boundary.guards.tensors[input], rejection.inputs[input]);
    case Cause::Identity: return name + tell_identity(boundary.guards, rejection, names);
    default: return name + " shares memory with the other tensors in another way";
  }
}

std::string locate_branches(const graph::Graph& graph) {
  std::vector<std::string> found;
  if (graph.scope) found = sym::Diagnosis(*graph.scope, {}).data_locations();
  for (const graph::Node& node : graph.nodes()) {
    const bool has_answers = node.call && node.call->answers.size() > node.call->bindings.size();
    if (node.kind == graph::Kind::Guard || has_answers) found.push_back(node.source->location);
  }
  std::vector<std::string> lines;
  for (std::string& line : found) {
    if (!line.empty() && lines.size() < kMaxBranchLines && std::ranges::count(lines, line) == 0)
      lines.push_back(std::move(line));
  }
  return lines.empty() ? "" : " (" + c10::Join(", ", lines) + ")";
}

}  // namespace fusee::api
