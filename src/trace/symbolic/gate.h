// Stands above autograd and the composite operators, which see the symbolic sizes and numbers, and keeps those from
// doing harm there: the function gets eager's errors and no others, and autograd saves only what its formulas can take.
#pragma once

#include "trace/hook.h"
#include "trace/ledger.h"
#include "trace/schema.h"
#include "trace/symbolic/copies.h"
#include "trace/symbolic/guard_log.h"
#include "trace/verdict.h"

namespace fusee::tracing {

class Gate final : public Overseer {
 public:
  Gate(Ledger& ledger, Copies& copies, const Verdict& verdict)
      : ledger_(&ledger), copies_(&copies), verdict_(&verdict), log_(ledger.scope(), verdict) {}

  void on_entry(const c10::OperatorHandle& op, torch::jit::Stack& stack, c10::function_ref<void()> run) override;

 private:
  struct Call {
    const c10::OperatorHandle& op;
    torch::jit::Stack& stack;
    c10::function_ref<void()> run;
    /// Where the arguments begin, and then the results.
    size_t start = 0;
    /// See `Modes::is_observed`.
    bool is_observed = false;

    std::span<c10::IValue> values() const { return std::span(stack).subspan(start); }
    Arguments arguments() const { return torch::jit::last(stack, stack.size() - start); }
  };

  AliasId first_alias(std::span<const c10::IValue> values) const;
  void prepare(const Call& call) const;
  void note_wrappers(const c10::IValue& value) const;
  void prepare_to_save(const Call& call) const;
  void note_saved(const c10::IValue& value) const;
  bool needs_constants(Arguments arguments) const;
  void pin(c10::IValue& value) const;
  void run_as(Symbols::Stance stance, const Call& call) const;
  void run_symbolically(const Call& call) const;
  bool attempt(Symbols::Stance stance, const Call& call) const;
  bool accept_general_result(const Call& call, Arguments arguments) const;

  Ledger* ledger_;
  Copies* copies_;
  const Verdict* verdict_;
  GuardLog log_;
};

}  // namespace fusee::tracing
