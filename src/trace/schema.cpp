#include "trace/schema.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "support/schema.h"

namespace fusee::tracing {
namespace {

/// Their schemas do not admit that they update the running statistics.
constexpr auto kBatchNorms = std::to_array<std::string_view>(
    {"aten::native_batch_norm", "aten::cudnn_batch_norm", "aten::miopen_batch_norm", "aten::batch_norm_update_stats",
     "aten::batch_norm_gather_stats", "aten::batch_norm_gather_stats_with_counts"});

const std::string& base_name(const c10::OperatorHandle& op) { return op.operator_name().name; }

const c10::IValue* argument_named(const c10::OperatorHandle& op, Arguments arguments, std::string_view name) {
  const std::optional<int> index = op.schema().argumentIndexWithName(name);
  return index ? &arguments[*index] : nullptr;
}

}  // namespace

std::string name_of(const c10::OperatorHandle& op) {
  std::string name = base_name(op);
  if (only_reshapes(op) && name.ends_with('_')) name.pop_back();
  const std::string& overload = op.operator_name().overload_name;
  return overload.empty() ? name : name + "." + overload;
}

bool is_builtin(const c10::OperatorHandle& op) {
  return base_name(op).starts_with("aten::") || base_name(op).starts_with("fusee::");
}

bool is_annotation(const c10::OperatorHandle& op) { return base_name(op).starts_with("profiler::"); }

bool is_collective(const c10::OperatorHandle& op) {
  const std::string_view space = op.operator_name().getNamespace().value_or("");
  return space.find("c10d") != std::string_view::npos || space == "symm_mem" || space == "_dtensor";
}

bool is_restated_collective(const c10::OperatorHandle& op) { return base_name(op) == "fusee_c10d::collective"; }

bool has_lasting_effect(const c10::OperatorHandle& op) {
  if (is_builtin(op)) return base_name(op) == "aten::_print";
  return op.schema().returns().empty() && !op.schema().is_mutable();
}

bool is_random(const c10::OperatorHandle& op, Arguments arguments) {
  const c10::IValue* dropout = argument_named(op, arguments, "dropout_p");
  const bool drops_nothing = dropout != nullptr && dropout->isDouble() && dropout->toDouble() == 0;
  return op.hasTag(at::Tag::nondeterministic_seeded) && !drops_nothing;
}

bool needs_gradient(Arguments arguments) {
  return std::ranges::any_of(arguments, [](const c10::IValue& value) {
    if (value.isList()) return needs_gradient(value.toListRef());
    return value.isTensor() && value.toTensor().defined() && value.toTensor().requires_grad();
  });
}

bool writes(const c10::OperatorHandle& op, Arguments arguments, size_t index) {
  const c10::Argument& argument = op.schema().arguments()[index];
  if (is_marked_written(argument)) return true;
  if (!argument.name().starts_with("running_") || std::ranges::count(kBatchNorms, base_name(op)) == 0) return false;
  const c10::IValue* training = argument_named(op, arguments, "training");
  return training == nullptr || training->toBool();
}

bool only_reshapes(const c10::OperatorHandle& op) { return op.hasTag(at::Tag::inplace_view); }

bool only_measures(const c10::OperatorHandle& op) {
  return base_name(op) == "aten::is_same_size" || base_name(op) == "aten::_has_same_storage_numel";
}

bool returns_views(const c10::OperatorHandle& op) {
  const std::vector<c10::Argument>& returns = op.schema().returns();
  return !returns.empty() && returns.front().alias_info() != nullptr && !returns.front().alias_info()->isWrite();
}

bool addresses_storage(const c10::OperatorHandle& op) {
  return !is_builtin(op) || base_name(op).starts_with("aten::as_strided") || base_name(op) == "aten::_reshape_alias";
}

bool has_absolute_offset(const c10::OperatorHandle& op, Arguments arguments) {
  const c10::IValue* offset = argument_named(op, arguments, "storage_offset");
  return offset != nullptr && !offset->isNone();
}

}  // namespace fusee::tracing
