#include "trace/literals.h"

#include "trace/schema.h"

namespace fusee::tracing {

at::Tensor Literals::lift(const at::Tensor& tensor) {
  if (ledger_->proxies->alias_of(tensor) != nullptr) return tensor;
  // `from_numpy` comes this way too, with memory that may change.
  if (ledger_->find_outsider(tensor) >= 0 || !storage_of(tensor)) return {};
  if (!owns_memory(tensor) && !tensor.is_meta()) return {};
  const AliasId alias = ledger_->add_buffer(tensor);
  keep_values(ledger_->buffer_of(alias), tensor);
  return ledger_->proxies->wrap(tensor, alias);
}

bool Literals::take_valueless(const Step& step, std::span<const at::Tensor> returned) {
  const bool is_known = is_builtin(step.op) || step.source->op.starts_with("prims::");
  const bool makes_one = returned.size() == 1 && step.results.front() != kNoAlias && step.written.empty();
  if (!is_known || !makes_one || !returned.front().is_meta()) return false;
  for (const AliasId operand : step.operands) {
    if (operand != kNoAlias) ledger_->pin(operand);
  }
  keep_values(ledger_->buffer_of(step.results.front()), returned.front());
  return true;
}

void Literals::add_blank() {
  const std::vector<Step>& steps = ledger_->recording.steps;
  blanks_[ledger_->buffer_of(steps.back().results.front())] = {.step = steps.size() - 1};
}

bool Literals::accept_raw_access(AliasId alias) {
  const auto found = blanks_.find(ledger_->buffer_of(alias));
  if (found == blanks_.end()) return false;
  found->second.is_filled = true;
  return true;
}

void Literals::settle(const at::Tensor& tensor, AliasId alias) {
  const auto blank = blanks_.extract(ledger_->buffer_of(alias));
  if (!blank || !blank.mapped().is_filled) return;
  keep_values(blank.key(), tensor);
  ledger_->recording.steps[blank.mapped().step].computes = false;
}

/// `tensor` is any that lies in the buffer.
void Literals::keep_values(BufferId id, const at::Tensor& tensor) {
  Buffer& buffer = ledger_->recording.buffers[id];
  ledger_->pin(buffer.origin);
  buffer.literal = runtime::copy_as(runtime::alias(tensor, buffer.first), buffer.first);
}

}  // namespace fusee::tracing
