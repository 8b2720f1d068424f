#include "trace/step_checks.h"

#include <c10/core/DefaultDtype.h>

namespace fusee::tracing {

StepChecks::StepChecks(Ledger& ledger, Verdict& verdict)
    : ledger_(&ledger), verdict_(&verdict), default_dtype_(c10::get_default_dtype_as_scalartype()) {}

void StepChecks::check_operator(const c10::OperatorHandle& op) const {
  if (c10::get_default_dtype_as_scalartype() != default_dtype_) {
    throw Untraceable("runs with another default dtype than it was called with. Set that outside the function.");
  }
  if (is_collective(op) && !is_restated_collective(op)) {
    throw Untraceable(c10::str("calls ", name_of(op),
                               ", and fusee compiles only collectives of dense tensors in which a whole group takes "
                               "part. Move that call out of the function."));
  }
}

void StepChecks::check_rehearsed(const Step& step, std::span<const at::Tensor> written) const {
  TORCH_CHECK(!has_lasting_effect(step.op), "the backward pass calls ", step.source->op, ", which cannot be undone");
  for (const at::Tensor& tensor : written) {
    const BufferId buffer = ledger_->buffer_of(ledger_->use(tensor));
    TORCH_CHECK(std::cmp_greater_equal(buffer, *ledger_->rehearsal) && !ledger_->usages[buffer].is_outsider,
                "the backward pass lets ", step.source->op, " write to a tensor that it did not make");
  }
}

void StepChecks::check_effects(const Step& step) {
  if (step.computes && (!step.answers.empty() || !step.bindings.empty()) && !lasting_effect_.empty()) {
    verdict_->refuse_for(c10::str("reads a tensor's value after calling ", lasting_effect_,
                                  ", which could not be undone if that value changed. Move that call to the end."));
  }
  if (has_lasting_effect(step.op)) lasting_effect_ = step.source->op;
}

/// The collectives of a trace are waited for at once, so no step is needed to wait for those.
void StepChecks::check_awaited(const at::Tensor& tensor) const {
  const Usage& usage = ledger_->usage_of(ledger_->use(tensor));
  if (usage.is_outsider && !usage.written) {
    throw Untraceable("waits for a collective that was started outside the function. Wait for it there.");
  }
}

void StepChecks::check_storage_access(const Step& step, Arguments arguments) const {
  if (!is_builtin(step.op) || !addresses_storage(step.op)) return;
  Usage& usage = ledger_->usage_of(step.operands.front());
  if (returns_views(step.op) || only_reshapes(step.op)) {
    usage.pinned = usage.pinned || has_absolute_offset(step.op, arguments);
    return;
  }
  // as_strided_copy and as_strided_scatter: on replay, they would see another storage around their operand.
  const at::Tensor& tensor = arguments.front().toTensor();
  if (storage_of(tensor).nbytes() != tensor.nbytes() || !tensor.is_non_overlapping_and_dense()) {
    throw Untraceable(c10::str("calls ", step.source->op, " on a part of a storage. Clone that tensor first."));
  }
  usage.pinned = true;
  ledger_->pin(step.operands.front());
  ledger_->pin(ledger_->recording.buffers[ledger_->buffer_of(step.operands.front())].origin);
}

}  // namespace fusee::tracing
