// A value with holes for the tensors and numbers of one call. Arguments and state are matched against outlines, and
// results and new state are made by filling them in.
#pragma once

#include <fusee/value.h>

#include <span>
#include <string>
#include <vector>

#include "runtime/tensors.h"
#include "sym/number.h"

namespace fusee::store {

/// How deep containers may nest.
inline constexpr int kDeepestValue = 64;

struct Outline {
  enum class Form : uint8_t {
    Constant,
    Input,   ///< A tensor among the graph's inputs.
    Result,  ///< A tensor among the variant's results.
    Number,  ///< Among those that a call brings, where the outline is matched, and else among those that it gives.
    Container,
  };

  Form form = Form::Constant;
  /// Of a number or a container.
  Value::Kind kind = Value::Kind::None;
  int index = 0;
  /// Neither a tensor nor a container.
  Value constant;
  std::vector<Value> keys;
  std::vector<Outline> items;
};

inline Value::Kind kind_of(sym::Number::Kind kind) {
  if (kind == sym::Number::Kind::Float) return Value::Kind::Float;
  return kind == sym::Number::Kind::Int ? Value::Kind::Int : Value::Kind::Bool;
}

/// A constant, or else the hole `index`.
Outline outline_of(const sym::Number& number, int index);
/// Its tensors become inputs, which are appended to `tensors`.
Outline outline_of(const Value& value, runtime::Tensors& tensors);

/// Calls `visit` with each hole and the path to it, which starts with `path`.
void for_each_hole(const Outline& outline, const std::string& path,
                   c10::function_ref<void(const Outline& hole, const std::string& path)> visit);
/// Sets the flag of each input that it has a hole for.
void mark_inputs(const Outline& outline, std::vector<bool>& flags);

/// What the holes stand for in one call.
struct Filling {
  runtime::Tensors inputs;
  runtime::Tensors results;
  runtime::Words numbers;
};

/// Puts what stands in the holes into `filling`, which has room for it. An input that is set already must be met again.
bool match(const Outline& outline, const Value& value, Filling& filling);
/// For a value that does not match, as "x[0] is 3, and must be a tensor".
std::string explain_mismatch(const Outline& outline, const Value& value, Filling& filling, const std::string& path);

Value fill(const Outline& outline, const Filling& filling);

}  // namespace fusee::store
