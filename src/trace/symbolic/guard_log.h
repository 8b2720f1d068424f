// Has a scope note the user's line of each guard. With FUSEE_DEBUG=guards, also prints what a trace comes to rely on.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <string>
#include <unordered_set>

#include "support/debug.h"
#include "sym/scope.h"
#include "trace/verdict.h"

namespace fusee::tracing {

class GuardLog {
 public:
  GuardLog(const sym::Scope& scope, const Verdict& verdict);
  GuardLog(const GuardLog&) = delete;
  GuardLog& operator=(const GuardLog&) = delete;
  ~GuardLog();

  /// Prints the definitions and the guards that are new, as having come "before" or "in" `op`.
  void flush(const char* when, const c10::OperatorHandle& op) {
    if (is_on_) print(when, op);
  }

 private:
  void print(const char* when, const c10::OperatorHandle& op);

  const sym::Scope* scope_;
  const Verdict* verdict_;
  std::shared_ptr<sym::Transcript> transcript_;
  bool is_on_ = debugging("guards");
  std::unordered_set<std::string> printed_;
};

}  // namespace fusee::tracing
