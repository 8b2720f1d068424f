#include "ops/functional_twin.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "support/schema.h"

namespace fusee::ops {
namespace {

bool is_tensor_option(const std::string& name) {
  return name == "dtype" || name == "layout" || name == "device" || name == "pin_memory";
}

/// "aten::add_" and "aten::__ilshift__" give "aten::add" and "aten::__lshift__".
std::string without_in_place_mark(std::string name) {
  constexpr std::string_view kAugmented = "aten::__i";
  if (name.starts_with(kAugmented) && name != "aten::__invert__") return name.erase(kAugmented.size() - 1, 1);
  if (name.ends_with('_') && !name.ends_with("__")) name.pop_back();
  return name;
}

/// By name and type. Nothing unless all but the out arguments have a partner.
std::optional<std::vector<int>> pair_arguments(const c10::FunctionSchema& original, const c10::FunctionSchema& twin) {
  const std::vector<c10::Argument>& given = original.arguments();
  const auto outs = std::ranges::count_if(given, &c10::Argument::is_out);
  std::vector<int> partners;
  for (const c10::Argument& wanted : twin.arguments()) {
    const auto found = std::ranges::find_if(given, [&](const c10::Argument& argument) {
      return !argument.is_out() && argument.name() == wanted.name() && *argument.type() == *wanted.type();
    });
    if (wanted.is_out() || (found == given.end() && (outs == 0 || !is_tensor_option(wanted.name())))) return {};
    if (found != given.end() && is_marked_written(wanted) && !is_marked_written(*found)) return {};
    partners.push_back(found == given.end() ? -1 : static_cast<int>(found - given.begin()));
  }
  const auto paired = std::ssize(partners) - std::ranges::count(partners, -1);
  return paired + outs == std::ssize(given) ? std::optional(std::move(partners)) : std::nullopt;
}

/// The arguments that the original writes and the twin does not, the out arguments first.
std::vector<int> destinations_of(const c10::FunctionSchema& original, const c10::FunctionSchema& twin,
                                 const std::vector<int>& partners) {
  std::vector<int> destinations;
  for (int i = 0; i < std::ssize(original.arguments()); ++i) {
    if (original.arguments()[i].is_out()) destinations.push_back(i);
  }
  for (size_t i = 0; i < partners.size(); ++i) {
    if (partners[i] >= 0 && is_marked_written(original.arguments()[partners[i]]) &&
        !is_marked_written(twin.arguments()[i])) {
      destinations.push_back(partners[i]);
    }
  }
  return destinations;
}

/// A twin returns what the original returns, and then the destinations that were not among that.
std::optional<std::vector<Twin::Return>> pair_returns(const c10::FunctionSchema& original,
                                                      const c10::FunctionSchema& twin, std::vector<int> destinations) {
  std::vector<Twin::Return> returns;
  for (const c10::Argument& returned : original.returns()) {
    if (returned.type()->kind() != c10::TypeKind::TensorType) return {};
    if (returned.alias_info() == nullptr) {
      returns.push_back({.result = static_cast<int>(returns.size())});
      continue;
    }
    const auto found = std::ranges::find_if(destinations, [&](int argument) {
      return original.arguments()[argument].alias_info()->beforeSets() == returned.alias_info()->beforeSets();
    });
    if (found == destinations.end()) return {};
    returns.push_back({.destination = *found});
    destinations.erase(found);
  }
  for (const int destination : destinations) returns.push_back({.destination = destination});

  const auto fits = [&](const Twin::Return& slot, const c10::Argument& returned) {
    const c10::Argument& model =
        slot.result >= 0 ? original.returns()[slot.result] : original.arguments()[slot.destination];
    return returned.alias_info() == nullptr && *returned.type() == *model.type();
  };
  return std::ranges::equal(returns, twin.returns(), fits) ? std::optional(std::move(returns)) : std::nullopt;
}

std::optional<Twin> pair_with(const c10::OperatorHandle& op, const c10::OperatorHandle& candidate) {
  std::optional<std::vector<int>> arguments = pair_arguments(op.schema(), candidate.schema());
  if (!arguments) return {};
  std::vector<int> destinations = destinations_of(op.schema(), candidate.schema(), *arguments);
  if (destinations.empty()) return {};
  std::optional<std::vector<Twin::Return>> returns =
      pair_returns(op.schema(), candidate.schema(), std::move(destinations));
  if (!returns) return {};
  return Twin{candidate, std::move(*arguments), std::move(*returns)};
}

using Overloads = std::unordered_map<std::string, std::vector<c10::OperatorHandle>>;

Overloads list_aten_overloads() {
  Overloads overloads;
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    if (!name.name.starts_with("aten::")) continue;
    if (const auto op = c10::Dispatcher::singleton().findSchema(name)) overloads[name.name].push_back(*op);
  }
  return overloads;
}

/// Of several, the one that leaves the least to be written.
std::optional<Twin> find_twin(const c10::OperatorHandle& op) {
  static const Overloads overloads = list_aten_overloads();
  const std::string name = without_in_place_mark(op.operator_name().name);
  std::optional<Twin> best;
  for (const std::string& candidate_name : {name, name + "_functional"}) {
    const auto candidates = overloads.find(candidate_name);
    if (candidates == overloads.end()) continue;
    for (const c10::OperatorHandle& candidate : candidates->second) {
      std::optional<Twin> twin = pair_with(op, candidate);
      if (twin && (!best || twin->returns.size() > best->returns.size())) best = std::move(twin);
    }
  }
  return best;
}

}  // namespace

const Twin* twin_of(const c10::OperatorHandle& op) {
  static std::mutex mutex;
  static std::unordered_map<c10::OperatorName, std::optional<Twin>> known;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = known.try_emplace(op.operator_name());
  std::optional<Twin>& twin = entry->second;
  if (is_new) twin = find_twin(op);
  return twin ? &*twin : nullptr;
}

std::string functional_name(const c10::OperatorHandle& op) {
  const Twin* twin = twin_of(op);
  if (twin != nullptr && !twin->op.schema().is_mutable()) return toString(twin->op.operator_name());
  const auto& [name, overload] = op.operator_name();
  const bool has_out =
      overload.ends_with("out") || std::ranges::any_of(op.schema().arguments(), &c10::Argument::is_out);
  return toString(c10::OperatorName(without_in_place_mark(name) + "_functional", has_out ? "" : overload));
}

}  // namespace fusee::ops
