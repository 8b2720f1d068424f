#include "explain/aten_reason.h"

#include <algorithm>

#include "explain/example.h"
#include "ops/expansion.h"
#include "ops/table.h"

namespace fusee::explain {
namespace {

std::string why_not_native(const graph::Type& type) {
  if (!type.device.is_cpu()) return c10::str("it has a tensor on ", type.device, ", and kernels run only on the CPU");
  return c10::str("kernels cannot hold ", c10::getDtypeNames(type.dtype).first);
}

const graph::Type* find_foreign_type(const graph::Graph& graph, const graph::Node& call) {
  for (const auto* values : {&call.inputs, &call.results}) {
    for (const graph::ValueId value : *values) {
      if (value != graph::kNone && !graph.type(value).is_native()) return &graph.type(value);
    }
  }
  return nullptr;
}

std::string why_declined(const graph::Graph& graph, const graph::Node& call) {
  constexpr size_t kMaxShown = 4;
  std::vector<std::string> operands;
  for (const graph::ValueId input : call.inputs) {
    if (input != graph::kNone && operands.size() < kMaxShown)
      operands.push_back(spell_example(graph, graph.type(input)));
  }
  return "its formula leaves this case to ATen" + (operands.empty() ? "" : " (" + c10::Join(", ", operands) + ")");
}

}  // namespace

std::string why_in_aten(const graph::Graph& graph, const graph::Node& call) {
  const c10::OperatorHandle& op = call.call->op;
  const bool has_formula = ops::Table::instance().find(op.operator_name()) != nullptr;
  if (!has_formula) {
    if (op.hasTag(at::Tag::nondeterministic_seeded)) return "it draws random numbers, which must be eager's own";
    if (op.operator_name().getNamespace() != "aten") return "it is an operator from outside ATen";
    const auto binds_size = [](const graph::Binding& binding) { return binding.dim.has_value(); };
    if (std::ranges::any_of(call.call->bindings, binds_size)) return "the size of its result depends on the data";
  }
  if (const graph::Type* type = find_foreign_type(graph, call)) return why_not_native(*type);
  if (!has_formula) return "fusee has no formula for it";
  if (call.call->has_guessed_sizes) return "a size is zero, or fusee has no rule for its sizes, so ATen checks them";
  // Lowering keeps a call that has an expansion only for this reason.
  if (ops::expansion(graph, call)) return "a matrix product this large is faster in ATen's BLAS";
  return why_declined(graph, call);
}

std::string why_in_aten(const schedule::CopyStep& copy) {
  return why_not_native(copy.from.type.is_native() ? copy.to.type : copy.from.type);
}

}  // namespace fusee::explain
