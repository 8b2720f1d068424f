#include "store/outline.h"

#include <c10/util/StringUtil.h>

#include <algorithm>
#include <bit>

#include "store/words.h"

namespace fusee::store {
namespace {

using Form = Outline::Form;
using Kind = Value::Kind;

int64_t word_of(const Value& number) {
  if (number.kind() == Kind::Float) return std::bit_cast<int64_t>(number.to_float());
  return number.kind() == Kind::Int ? number.to_int() : static_cast<int64_t>(number.to_bool());
}

Value number_of(Kind kind, int64_t word) {
  if (kind == Kind::Float) return std::bit_cast<double>(word);
  return kind == Kind::Int ? Value(word) : Value(word != 0);
}

/// A tuple's names do not count.
bool has_same_frame(const Outline& container, const Value& value) {
  return value.kind() == container.kind && value.items().size() == container.items.size() &&
         (container.kind == Kind::Tuple || std::ranges::equal(container.keys, value.keys(), &Value::is_same));
}

std::string spell_keys(std::span<const Value> keys) {
  std::vector<std::string> names;
  for (const Value& key : keys) names.push_back(key.str());
  return "(" + c10::Join(", ", names) + ")";
}

std::string spell_wanted(const Outline& outline) {
  switch (outline.form) {
    case Form::Constant: return outline.constant.str();
    case Form::Number: return (outline.kind == Kind::Int ? "an " : "a ") + name_of(outline.kind);
    case Form::Container: return spell_container(outline.kind, outline.items.size());
    default: return "a tensor";
  }
}

/// As "x[0]" or "batch['ids']". With an empty `path` a key stands alone, as an argument's name does.
std::string path_to(const std::string& path, std::span<const Value> keys, size_t item) {
  if (keys.empty()) return c10::str(path, "[", item, "]");
  const bool is_name = path.empty() && keys[item].kind() == Kind::String;
  return is_name ? keys[item].text() : c10::str(path, "[", keys[item].str(), "]");
}

}  // namespace

Outline outline_of(const sym::Number& number, int index) {
  const Kind kind = kind_of(number.kind());
  if (number.is_constant()) return {.constant = number_of(kind, number.word().value())};
  return {Form::Number, kind, index};
}

Outline outline_of(const Value& value, runtime::Tensors& tensors) {
  if (value.kind() == Kind::Tensor) {
    tensors.push_back(value.tensor());
    return {.form = Form::Input, .index = static_cast<int>(tensors.size()) - 1};
  }
  if (!value.is_container()) return {.constant = value};
  Outline outline{.form = Form::Container, .kind = value.kind(), .keys = value.keys()};
  for (const Value& item : value.items()) outline.items.push_back(outline_of(item, tensors));
  return outline;
}

void for_each_hole(const Outline& outline, const std::string& path,
                   c10::function_ref<void(const Outline& hole, const std::string& path)> visit) {
  if (outline.form != Form::Constant && outline.form != Form::Container) visit(outline, path);
  for (size_t i = 0; i < outline.items.size(); ++i) {
    for_each_hole(outline.items[i], path_to(path, outline.keys, i), visit);
  }
}

void mark_inputs(const Outline& outline, std::vector<bool>& flags) {
  if (outline.form == Form::Input) flags[outline.index] = true;
  for (const Outline& item : outline.items) mark_inputs(item, flags);
}

bool match(const Outline& outline, const Value& value, Filling& filling) {
  switch (outline.form) {
    case Form::Constant: return value.is_same(outline.constant);
    case Form::Number:
      if (value.kind() == outline.kind) filling.numbers[outline.index] = word_of(value);
      return value.kind() == outline.kind;
    case Form::Container:
      return has_same_frame(outline, value) &&
             std::ranges::equal(outline.items, value.items(),
                                [&](const Outline& item, const Value& given) { return match(item, given, filling); });
    default: break;
  }
  if (value.kind() != Kind::Tensor) return false;
  at::Tensor& input = filling.inputs[outline.index];
  if (!input.defined()) input = value.tensor();
  return input.is_same(value.tensor());
}

std::string explain_mismatch(const Outline& outline, const Value& value, Filling& filling, const std::string& path) {
  if (outline.form == Form::Container && has_same_frame(outline, value)) {
    size_t i = 0;
    while (match(outline.items[i], value[i], filling)) ++i;
    return explain_mismatch(outline.items[i], value[i], filling, path_to(path, outline.keys, i));
  }
  if (outline.kind == Kind::Dict && value.kind() == Kind::Dict) {
    return c10::str(path.empty() ? "the arguments" : "the keys of " + path, " are ", spell_keys(value.keys()),
                    ", and must be ", spell_keys(outline.keys));
  }
  if (outline.form == Form::Input && value.kind() == Kind::Tensor) {
    return path + " must be the very tensor that came before it, as it was in the traced call";
  }
  return c10::str(path, " is ", value.str(), ", and must be ", spell_wanted(outline));
}

Value fill(const Outline& outline, const Filling& filling) {
  switch (outline.form) {
    case Form::Constant: return outline.constant;
    case Form::Input: return filling.inputs[outline.index];
    case Form::Result: return filling.results[outline.index];
    case Form::Number: return number_of(outline.kind, filling.numbers[outline.index]);
    case Form::Container: break;
  }
  std::vector<Value> items;
  items.reserve(outline.items.size());
  for (const Outline& item : outline.items) items.push_back(fill(item, filling));
  return {outline.kind, std::move(items), outline.keys};
}

}  // namespace fusee::store
