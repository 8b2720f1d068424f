// Takes the results from an entrance, and adds those that each call must make beside them.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "trace/boundary/declarations.h"
#include "trace/boundary/stand_ins.h"
#include "trace/gradients/rehearsal.h"
#include "trace/gradients/tape_writer.h"
#include "trace/literals.h"
#include "trace/verdict.h"

namespace fusee::tracing {

class ResultDeclarer {
 public:
  ResultDeclarer(Ledger& ledger, Literals& literals, const Rehearsal& rehearsal, StandIns& stand_ins, TapeWriter& tape,
                 Declarations& declared, Verdict& verdict)
      : ledger_(&ledger),
        literals_(&literals),
        rehearsal_(&rehearsal),
        stand_ins_(&stand_ins),
        tape_(&tape),
        declared_(&declared),
        verdict_(&verdict) {}

  /// See `Tracer::result`.
  at::Tensor result(const at::Tensor& tensor);

  /// A result that follows the entrance's: a new `.grad`, a part of a wrapper, or the base of views. `owners` tensors
  /// hold it. Throws Untraceable.
  void add_hidden(const at::Tensor& tensor, size_t owners);

  /// Null unless it is a wrapper of the function's making. Its parts become results. Throws Untraceable.
  const Opened* open(const at::Tensor& tensor);

  /// Once the entrance has declared all of its own. Throws Untraceable.
  void declare_hidden();

  /// Lets go of what it has made for the caller.
  void forget_callers() { for_caller_.clear(); }

 private:
  void declare(const at::Tensor& tensor);
  bool is_own_wrapper(const at::Tensor& tensor) const;
  void note_base(const at::Tensor& base);
  at::Tensor wrapper_for_caller(const at::Tensor& wrapper);
  at::Tensor view_for_caller(const at::Tensor& proxy);
  void account_for(const at::Tensor& result, size_t count);

  Ledger* ledger_;
  Literals* literals_;
  const Rehearsal* rehearsal_;
  StandIns* stand_ins_;
  TapeWriter* tape_;
  Declarations* declared_;
  Verdict* verdict_;
  std::vector<at::Tensor> hidden_;
  /// The wrappers of the function's making, and what the caller gets for them.
  std::unordered_map<const c10::TensorImpl*, Opened> opened_;
  std::unordered_map<const c10::TensorImpl*, at::Tensor> for_caller_;
  std::unordered_set<const c10::TensorImpl*> bases_;
};

}  // namespace fusee::tracing
