// An operator is allowed by what its schema shows, so that those of a later PyTorch or of another library are judged
// too: it works on tensors, it shows its work in them, and it is given no text that could name a file. The lists hold
// the exceptions, both ways.
#include "store/operators.h"

#include <ATen/core/jit_type.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "trace/schema.h"

namespace fusee::store {
namespace {

/// The string parameters that choose among an operator's algorithms, or that word its error.
constexpr auto kHarmlessStrings =
    std::to_array<std::string_view>({"UPLO", "activation", "api_name", "approximate", "assert_msg", "driver", "mode",
                                     "norm", "padding", "reduce", "rounding_mode", "side"});

/// They give nothing because all that they do is to raise.
constexpr auto kChecks =
    std::to_array<std::string_view>({"aten::_assert_", "aten::_linalg_check_errors", "aten::sym_constrain_range"});

/// Their schemas look harmless, but they reach memory, autograd or the state of the process, or skip a check of bounds.
constexpr auto kInternals = std::to_array<std::string_view>(
    {"aten::_nested_view_from_buffer", "aten::_reshape_alias", "aten::_test_", "aten::set",
     "_test::", "debug_mode_ops::", "debugprims::", "export::", "inductor::", "inductor_prims::", "mkldnn::data_ptr",
     "prim::", "profiler::", "static_runtime::"});

bool begins_with_any(std::string_view name, std::span<const std::string_view> beginnings) {
  return std::ranges::any_of(beginnings, [name](std::string_view beginning) { return name.starts_with(beginning); });
}

/// The type within any lists and optionals.
c10::TypeKind innermost_kind(const c10::Argument& formal) {
  c10::TypePtr type = formal.type();
  while (type->kind() == c10::TypeKind::ListType || type->kind() == c10::TypeKind::OptionalType) {
    type = type->containedType(0);
  }
  return type->kind();
}

bool is_of_tensors(const c10::Argument& formal) { return innermost_kind(formal) == c10::TypeKind::TensorType; }

/// Not an object, a storage, a stream or a function.
bool is_of_values(const c10::Argument& formal) {
  using enum c10::TypeKind;
  constexpr std::array kKinds{TensorType, NumberType,  IntType,    SymIntType, FloatType,     SymFloatType, ComplexType,
                              BoolType,   SymBoolType, StringType, NoneType,   DeviceObjType, GeneratorType};
  return std::ranges::count(kKinds, innermost_kind(formal)) > 0;
}

bool works_on_tensors(const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  if (schema.returns().empty() && !schema.is_mutable()) return begins_with_any(schema.name(), kChecks);
  // ATen's factories take none. Elsewhere a tensor out of nothing may have come from anywhere.
  const bool may_make = tracing::is_builtin(op) || schema.name().starts_with("prims::");
  return std::ranges::any_of(schema.arguments(), is_of_tensors) ||
         (may_make && std::ranges::any_of(schema.returns(), is_of_tensors));
}

std::optional<std::string> objection_to(const graph::Argument& given, const c10::Argument& formal) {
  if (given.constant.isGenerator()) return "is given a generator, which a file cannot hold. Use the default generator";
  if (!is_of_values(formal)) return c10::str("takes a ", formal.type()->str(), ", which a file cannot hold");
  const bool is_text = innermost_kind(formal) == c10::TypeKind::StringType && !given.constant.isNone();
  if (is_text && std::ranges::count(kHarmlessStrings, formal.name()) == 0) {
    return c10::str("may touch files or print, as it takes the text '", formal.name(), "'");
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> objection_to(const graph::Call& call) {
  const c10::FunctionSchema& schema = call.op.schema();
  if (tracing::is_collective(call.op)) return "talks to other processes";
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    if (auto objection = objection_to(call.arguments[i], schema.arguments()[i])) return objection;
  }
  if (begins_with_any(schema.name(), kInternals) || !works_on_tensors(call.op) ||
      !std::ranges::all_of(schema.returns(), is_of_values)) {
    return "may reach outside of its tensors";
  }
  return std::nullopt;
}

}  // namespace fusee::store
