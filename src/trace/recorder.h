// Turns each operator call into a step, and its results into proxies. The call itself runs as in eager, whatever
// becomes of the recording.
#pragma once

#include <optional>
#include <string>

#include "trace/generator_watch.h"
#include "trace/gradients/accumulation.h"
#include "trace/gradients/tape_writer.h"
#include "trace/hook.h"
#include "trace/ledger.h"
#include "trace/literals.h"
#include "trace/schema.h"
#include "trace/step_checks.h"
#include "trace/symbolic/copies.h"
#include "trace/symbolic/parameters.h"
#include "trace/verdict.h"

namespace fusee::tracing {

/// Lives for as long as the function runs.
class Recorder final : public Listener, public ProxyObserver {
 public:
  Recorder(Ledger& ledger, const Parameters& parameters, Copies& copies, Literals& literals, GeneratorWatch& generators,
           TapeWriter& tape, Verdict& verdict);

  void on_call(const c10::OperatorHandle& op, torch::jit::Stack& stack, c10::function_ref<void()> run) override;
  void on_unheard_read(const std::string& op) override;
  void on_hidden_item() override;
  void on_hidden_collective(const std::string& op) override;
  void on_unheard_detach() override;
  void on_key_lost() override;

  void on_memory_access(AliasId alias) override;
  void on_storage_access(AliasId alias) override;
  void on_data_assigned() override;
  bool on_contiguity_question(AliasId alias, c10::MemoryFormat format, bool really) override;

 private:
  /// For each argument, its symbolic form if it has one.
  using Numbers = std::vector<std::optional<graph::Argument>>;
  using Generalised = Ledger::Generalised;

  /// A step whose operator has yet to run.
  struct Pending {
    Step step;
    std::vector<at::Tensor> operands;
    std::vector<at::Tensor> written;
    /// Set if it may draw; undefined for the default generator.
    std::optional<at::Generator> generator;
    /// Once it has run: what the function gets.
    std::vector<at::Tensor> returned;
  };

  bool may_make_fake(const c10::OperatorHandle& op, const torch::jit::Stack& stack) const;
  bool lift_literal(torch::jit::Stack& stack);
  bool pass_unrecorded(const c10::OperatorHandle& op, const torch::jit::Stack& stack);
  Numbers take_numbers(std::span<c10::IValue> arguments) const;
  bool is_in_backward() const;
  Pending begin(const c10::OperatorHandle& op, Arguments arguments, Numbers numbers);
  void add_argument(Pending& pending, const c10::IValue& value, bool written);
  void add_operand(Pending& pending, const at::Tensor& tensor, bool written);

  void end(Pending pending, torch::jit::Stack& stack);
  void add_return(Pending& pending, c10::IValue& value, std::span<const Generalised> placed);
  at::Tensor add_result(Pending& pending, at::Tensor tensor, const Generalised& placed);
  std::optional<BufferId> viewed_buffer(const Step& step, const at::Tensor& tensor) const;
  void note_draw(Step& step, const at::Generator& generator);

  Ledger* ledger_;
  const Parameters* parameters_;
  Copies* copies_;
  Literals* literals_;
  GeneratorWatch* generators_;
  TapeWriter* tape_;
  Verdict* verdict_;
  StepChecks checks_;
  AccumulationWatch accumulations_;
  /// The backward pass that the function was called from, if any.
  int graph_task_;
};

}  // namespace fusee::tracing
