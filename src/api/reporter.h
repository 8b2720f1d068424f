// Tells the user why a function runs eagerly.
#pragma once

#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "api/function.h"

namespace fusee::api {

/// Safe for many threads at once.
class Reporter {
 public:
  Reporter(std::string name, bool is_strict) : name_(std::move(name)), is_strict_(is_strict) {}

  void throw_if_strict(std::string_view reason) const;
  /// Unless that throws, warns once for each reason.
  void report(Invocation& call, std::string_view reason);

 private:
  std::string name_;
  bool is_strict_;
  /// Never held while the entrance warns, as that may have a lock of its own.
  std::mutex mutex_;
  std::set<std::string, std::less<>> reported_;
};

}  // namespace fusee::api
