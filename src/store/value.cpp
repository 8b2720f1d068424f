// Implements include/fusee/value.h.
#include <c10/util/StringUtil.h>
#include <fusee/error.h>
#include <fusee/value.h>

#include <algorithm>
#include <bit>

#include "store/words.h"

namespace fusee {

Value::Value(Kind container, std::vector<Value> items, std::vector<Value> keys)
    : container_(container), items_(std::move(items)), keys_(std::move(keys)) {
  if (container < Kind::Tuple) throw Error("fusee: only a tuple, a list, a dict or a record has items.");
  const bool has_keys = container >= Kind::Dict || (container == Kind::Tuple && !keys_.empty());
  if (keys_.size() != (has_keys ? items_.size() : 0)) {
    throw Error(c10::str("fusee: ", str(), " cannot have ", keys_.size(), " keys."));
  }
}

template <typename T>
const T& Value::leaf(const char* wanted) const {
  if (const T* found = std::get_if<T>(&leaf_)) return *found;
  throw Error(c10::str("fusee: this value is ", str(), ", and not ", wanted, "."));
}

bool Value::to_bool() const { return leaf<bool>("a bool"); }
int64_t Value::to_int() const { return leaf<int64_t>("an int"); }
double Value::to_float() const { return leaf<double>("a float"); }
const std::string& Value::text() const { return leaf<std::string>("a string"); }
c10::ScalarType Value::dtype() const { return leaf<c10::ScalarType>("a dtype"); }
c10::Device Value::device() const { return leaf<c10::Device>("a device"); }
const at::Tensor& Value::tensor() const { return leaf<at::Tensor>("a tensor"); }

const Value& Value::operator[](size_t position) const {
  if (position < items_.size()) return items_[position];
  throw Error(c10::str("fusee: this value is ", str(), ", and has no item ", position, "."));
}

const Value& Value::operator[](std::string_view key) const {
  for (size_t i = 0; i < keys_.size(); ++i) {
    if (keys_[i].kind() == Kind::String && keys_[i].text() == key) return items_[i];
  }
  throw Error(c10::str("fusee: this value is ", str(), ", and has no item '", key, "'."));
}

bool Value::is_same(const Value& other) const {
  if (kind() != other.kind()) return false;
  switch (kind()) {
    case Kind::Bool: return to_bool() == other.to_bool();
    case Kind::Int: return to_int() == other.to_int();
    case Kind::Float: return std::bit_cast<int64_t>(to_float()) == std::bit_cast<int64_t>(other.to_float());
    case Kind::String: return text() == other.text();
    case Kind::Dtype: return dtype() == other.dtype();
    case Kind::Device: return device() == other.device();
    case Kind::Tensor: return tensor().is_same(other.tensor());
    default:
      return std::ranges::equal(items_, other.items_, &Value::is_same) &&
             std::ranges::equal(keys_, other.keys_, &Value::is_same);
  }
}

std::string Value::str() const {
  switch (kind()) {
    case Kind::None: return "None";
    case Kind::Bool: return to_bool() ? "True" : "False";
    case Kind::Int: return std::to_string(to_int());
    case Kind::Float: return store::spell_float(to_float());
    case Kind::String: return "'" + text() + "'";
    case Kind::Dtype: return "torch." + store::spell_dtype(dtype());
    case Kind::Device: return "device('" + device().str() + "')";
    case Kind::Tensor: return "a tensor";
    default: return store::spell_container(kind(), items_.size());
  }
}

}  // namespace fusee
