// What a step must not do, if a program is to stand for it. The operands have been used in the ledger.
#pragma once

#include <span>
#include <string>

#include "trace/ledger.h"
#include "trace/schema.h"
#include "trace/verdict.h"

namespace fusee::tracing {

/// Its functions refuse the trace, or throw Untraceable.
class StepChecks {
 public:
  StepChecks(Ledger& ledger, Verdict& verdict);

  /// Before its operands are looked at.
  void check_operator(const c10::OperatorHandle& op) const;
  /// Before it runs.
  void check_storage_access(const Step& step, Arguments arguments) const;
  /// Before it runs in a rehearsal. Throws c10::Error, which ends that.
  void check_rehearsed(const Step& step, std::span<const at::Tensor> written) const;
  /// Once it has run.
  void check_effects(const Step& step);
  /// For a tensor that the function waits for, as for the result of a collective.
  void check_awaited(const at::Tensor& tensor) const;

 private:
  Ledger* ledger_;
  Verdict* verdict_;
  c10::ScalarType default_dtype_;
  /// An operator so far whose effect cannot be undone.
  std::string lasting_effect_;
};

}  // namespace fusee::tracing
