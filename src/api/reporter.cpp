#include "api/reporter.h"

#include <fusee/error.h>

namespace fusee::api {

void Reporter::throw_if_strict(std::string_view reason) const {
  if (is_strict_) throw Error(c10::str("fusee: ", name_, " cannot be compiled: ", reason));
}

void Reporter::report(Invocation& call, std::string_view reason) {
  throw_if_strict(reason);
  std::unique_lock lock(mutex_);
  if (reported_.contains(reason)) return;
  reported_.emplace(reason);
  lock.unlock();
  call.warn(c10::str("fusee: ", name_, " runs eagerly: ", reason));
}

}  // namespace fusee::api
