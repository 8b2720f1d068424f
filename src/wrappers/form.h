// How a wrapper tensor is made of plain ones. The tracer stands below a wrapper's dispatch handler and hears only what
// is done to those, so a compiled call takes its wrappers apart on the way in and puts them together on the way out.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <span>
#include <string>

#include "runtime/tensors.h"

namespace fusee::wrappers {

/// All that a wrapper is, but for its parts and its place in autograd's graph: its type, its context, its dispatch
/// keys, its dtype and its sizes. A wrapper within it is part of the form. Immutable, and safe on any thread.
class Form {
 public:
  virtual ~Form() = default;

  /// Appends the plain tensors within `wrapper`, always as many and in one order. False if it has another form.
  virtual bool take_apart(const at::Tensor& wrapper, runtime::Tensors& parts) const = 0;
  /// A new wrapper around these very parts. It requires no gradient.
  virtual at::Tensor put_together(std::span<const at::Tensor> parts) const = 0;
  /// Whether the wrapper's sizes and strides are worked out from its parts, which may then have symbolic ones.
  virtual bool follows_parts() const = 0;
  /// The dimension of a part that is sure to differ from call to call, or -1.
  virtual int varying_dimension(size_t /*part*/) const { return -1; }
};

/// The wrappers of one language. It must not be called for a tensor that it does not `own`.
class Family {
 public:
  virtual ~Family() = default;

  virtual bool owns(const at::Tensor& tensor) const = 0;
  /// Throws fusee::Error if it cannot be taken apart. The text follows a subject, and says what to add: "uses a Foo,
  /// which has no __tensor_flatten__. Add ...".
  virtual std::shared_ptr<const Form> form_of(const at::Tensor& wrapper) const = 0;
};

/// At start-up, and for good.
void add_family(std::unique_ptr<const Family> family);

/// Null if it is no wrapper.
const Family* family_of(const at::Tensor& tensor);

}  // namespace fusee::wrappers
