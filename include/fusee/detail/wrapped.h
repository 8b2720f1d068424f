// The part of wrapper tensors that knows no user's type, and lives in the library.
#pragma once

#include <ATen/core/ivalue.h>
#include <fusee/detail/flat.h>

#include <typeinfo>

namespace fusee {
class Operation;
struct WrapOptions;
}  // namespace fusee

namespace fusee::detail {

struct WrapperType {
  const std::type_info* id;
  std::vector<c10::IValue> (*dispatch)(const Operation& operation);
  c10::DispatchKeySet extra_keys;
};

/// What a wrapper tensor holds: the fields of a user's struct, taken apart by a Flat.
struct Wrapped {
  const WrapperType* type = nullptr;
  c10::SmallVector<at::Tensor, 4> inner;
  std::string context;
};

at::Tensor wrap_fields(const WrapperType& type, const Flat& fields, const WrapOptions& options);

/// Null unless `tensor` is a wrapper of this type.
const Wrapped* wrapped_in(const at::Tensor& tensor, const std::type_info& id);

template <typename T>
constexpr c10::DispatchKeySet extra_keys_of() {
  if constexpr (requires { T::kExtraKeys; }) return c10::DispatchKeySet(T::kExtraKeys);
  return {};
}

template <typename T>
inline constexpr WrapperType kWrapperType{&typeid(T), &T::dispatch, extra_keys_of<T>()};

}  // namespace fusee::detail
