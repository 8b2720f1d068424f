// A wrapper tensor as the tracer sees it.
#pragma once

#include "trace/limits.h"
#include "trace/verdict.h"
#include "wrappers/form.h"

namespace fusee::tracing {

struct Opened {
  std::shared_ptr<const wrappers::Form> form;
  runtime::Tensors parts;
};

/// `wrapper` has a family. Throws Untraceable.
inline Opened open_wrapper(const at::Tensor& wrapper) {
  Opened opened;
  try {
    opened.form = wrappers::family_of(wrapper)->form_of(wrapper);
  } catch (const Error& error) {
    throw Untraceable(error.what());
  }
  if (!opened.form->take_apart(wrapper, opened.parts)) {
    throw Untraceable(
        "uses a wrapper tensor that flattens differently each time. Give it a context that compares equal.");
  }
  for (const at::Tensor& part : opened.parts) require_plain(part);
  return opened;
}

}  // namespace fusee::tracing
