#include "trace/literals.h"

namespace fusee::tracing {

at::Tensor Literals::lift(const at::Tensor& tensor) {
  if (ledger_->proxies->alias_of(tensor) != nullptr) return tensor;
  // `from_numpy` comes this way too, with memory that may change.
  if (ledger_->find_outsider(tensor) >= 0 || !storage_of(tensor) || !owns_memory(tensor)) return {};
  const AliasId alias = ledger_->add_buffer(tensor);
  Buffer& buffer = ledger_->recording.buffers.back();
  buffer.literal = runtime::copy_as(tensor, buffer.first);
  return ledger_->proxies->wrap(tensor, alias);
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
  Buffer& buffer = ledger_->recording.buffers[blank.key()];
  ledger_->pin(buffer.origin);
  buffer.literal = runtime::copy_as(runtime::alias(tensor, buffer.first), buffer.first);
  ledger_->recording.steps[blank.mapped().step].computes = false;
}

}  // namespace fusee::tracing
