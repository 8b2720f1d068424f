// Takes the arguments and the state from an entrance, and decides what the function gets in their place.
#pragma once

#include <span>
#include <unordered_set>
#include <vector>

#include "trace/boundary/declarations.h"
#include "trace/boundary/stand_ins.h"
#include "trace/gradients/tape_writer.h"
#include "trace/symbolic/parameters.h"
#include "trace/verdict.h"

namespace fusee::tracing {

/// Its functions are those of `Tracer`.
class InputDeclarer {
 public:
  InputDeclarer(Ledger& ledger, Parameters& parameters, StandIns& stand_ins, TapeWriter& tape, Declarations& declared,
                Verdict& verdict)
      : ledger_(&ledger),
        parameters_(&parameters),
        stand_ins_(&stand_ins),
        tape_(&tape),
        declared_(&declared),
        verdict_(&verdict) {}

  at::Tensor argument(const at::Tensor& tensor, const Origin& origin, bool keep_identity);
  bool has_changed(const at::Tensor& tensor, const Origin& origin);
  void state(const at::Tensor& tensor) { declare_bare(tensor, Declarations::Input::Role::State); }
  void count_as_state(const at::Tensor& argument) { state_arguments_.insert(argument.unsafeGetTensorImpl()); }

  /// The positions of the closed-over tensors among the boundary's inputs.
  std::vector<int> find_state(std::span<const Outsider* const> inputs, const runtime::Boundary& boundary) const;

  /// One for each declared tensor, also in a trace that is refused.
  std::vector<runtime::TensorGuard> guards;

 private:
  void declare_bare(const at::Tensor& tensor, Declarations::Input::Role role);
  bool wants_proxy(const at::Tensor& tensor, const Origin& origin);
  at::Tensor proxy_for(const at::Tensor& tensor, const Origin& origin);
  at::Tensor stand_in_for_wrapper(const at::Tensor& wrapper, const Origin& origin);

  Ledger* ledger_;
  Parameters* parameters_;
  StandIns* stand_ins_;
  TapeWriter* tape_;
  Declarations* declared_;
  Verdict* verdict_;
  std::unordered_set<const c10::TensorImpl*> state_arguments_;
};

}  // namespace fusee::tracing
