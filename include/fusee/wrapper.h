// Tensor types of your own, as Python's wrapper subclasses. A wrapper is an ordinary at::Tensor with no memory: a
// handler answers each operator on it, below autograd. Under fusee::compile the handler runs only while tracing, and
// what it does to the inner tensors is fused.
//
//   struct Scaled {
//     at::Tensor values;
//     double scale = 1;
//
//     auto fields() { return std::tie(values, scale); }
//     static fusee::Results dispatch(const fusee::Operation& operation) {
//       return operation.run<Scaled>([](const Scaled& x) { return x.values.mul(x.scale); });
//     }
//   };
//   at::Tensor x = fusee::wrap(Scaled{at::ones({3}), 0.5});
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/FunctionRef.h>
#include <fusee/detail/wrapped.h>
#include <fusee/error.h>

#include <concepts>
#include <functional>

namespace fusee {

/// One value for each return of an operator's schema.
using Results = std::vector<c10::IValue>;

/// `fields()` ties the members. Tensors among them, also in an optional or a vector, are the inner tensors, and may be
/// wrappers. The rest is the context: numbers, enums and strings, which a compiled function guards by their bits.
///
/// `dispatch` gets each operator whose first wrapper is a T, except `detach` and `alias`. Composite operators come as
/// their parts. Where an operator returns what it writes to, the caller gets that argument, whatever the handler gives.
///
/// A static member `kExtraKeys` may name a c10::DispatchKey, or a set of them, which each such tensor then has.
template <typename T>
concept Wrappable = std::default_initializable<T> && requires(T value, const Operation& operation) {
  { value.fields() } -> detail::TupleLike;
  { T::dispatch(operation) } -> std::same_as<Results>;
};

/// A wrapper looks like its first inner tensor, but for what is set here.
struct WrapOptions {
  std::optional<c10::ScalarType> dtype;
  /// A compiled function takes these for constants.
  std::optional<std::vector<int64_t>> sizes;
  /// Only with `sizes`. Contiguous if empty.
  std::vector<int64_t> strides;
};

/// The result requires no gradient, and passes none to its inner tensors. Throws fusee::Error if it has none of those.
template <Wrappable T>
at::Tensor wrap(T value, const WrapOptions& options = {}) {
  detail::Flat fields;
  fields.add(value.fields());
  return detail::wrap_fields(detail::kWrapperType<T>, fields, options);
}

/// The fields of `tensor`, if it wraps a T. The inner tensors are its very own.
template <Wrappable T>
std::optional<T> unwrap(const at::Tensor& tensor) {
  const detail::Wrapped* wrapped = detail::wrapped_in(tensor, typeid(T));
  if (wrapped == nullptr) return std::nullopt;
  auto inner = wrapped->inner;
  detail::Reader reader{inner.data(), nullptr, wrapped->context.data()};
  T value;
  std::apply([&]<typename... Fields>(Fields&... fields) { ((fields = reader.take<Fields>()), ...); }, value.fields());
  return value;
}

/// One call of an operator, as a handler gets it. It borrows the arguments.
class Operation {
 public:
  Operation(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) : op_(&op), arguments_(arguments) {}

  const c10::OperatorHandle& op() const { return *op_; }
  /// As "aten::mm", with no overload.
  const std::string& name() const { return op_->operator_name().name; }
  /// One for each argument of the schema.
  c10::ArrayRef<c10::IValue> arguments() const { return arguments_; }

  /// Runs the operator with the tensor `open(value)` in the place of each T, also within lists. Throws fusee::Error if
  /// it writes to a T for which `open` gives no inner tensor, as that write would be lost.
  template <Wrappable T, std::invocable<const T&> Open>
  Results run(const Open& open) const {
    return run_on([&](const at::Tensor& tensor) -> at::Tensor {
      const std::optional<T> value = unwrap<T>(tensor);
      return value ? std::invoke(open, *value) : tensor;
    });
  }

  /// Likewise, and puts `close(tensor)` in the place of each tensor among the results.
  template <Wrappable T, std::invocable<const T&> Open>
  Results run(const Open& open, c10::function_ref<at::Tensor(const at::Tensor&)> close) const {
    return map_results(run<T>(open), close);
  }

 private:
  using Map = c10::function_ref<at::Tensor(const at::Tensor&)>;

  Results run_on(Map replace) const;
  static Results map_results(Results results, Map replace);

  const c10::OperatorHandle* op_;
  c10::ArrayRef<c10::IValue> arguments_;
};

}  // namespace fusee
