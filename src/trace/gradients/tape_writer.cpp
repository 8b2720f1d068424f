#include "trace/gradients/tape_writer.h"

#include <c10/core/InferenceMode.h>
#include <utility>

#include "trace/schema.h"

namespace fusee::tracing {
namespace {

constexpr std::string_view kUsesData = "uses a tensor's .data";

}  // namespace

void TapeWriter::add_stand_in(const at::Tensor& stand_in, int outsider) {
  const Outsider& original = ledger_->outsiders[outsider];
  add_slot(stand_in, {.alias = original.alias,
                      .outsider = outsider,
                      .buffer = original.buffer,
                      .is_leaf_with_gradient = is_leaf_with_gradient(stand_in)});
}

void TapeWriter::add_literal(const at::Tensor& literal) {
  if (is_closed_) return;
  check_modes();
  const AliasId alias = *ledger_->proxies->alias_of(literal);
  add_slot(literal, {.alias = alias, .buffer = ledger_->buffer_of(alias)});
}

void TapeWriter::add_step(const Step& step, const Call& call) {
  if (is_closed_) return;
  check_modes();
  if (ledger_->ran_backward) spoil("runs a backward pass");
  if (step.repeats) spoil("restores a random generator");
  if (has_lasting_effect(step.op) || is_collective(step.op))
    spoil("calls an operator whose effect could not be undone");
  const runtime::Modes modes = runtime::Modes::current();
  Tape::Entry entry{{}, {}, {}, step.may_draw, modes.grad, modes.cpu_autocast};
  for (size_t i = 0; i < call.operands.size(); ++i) entry.operands.push_back(use(call.operands[i], step.operands[i]));
  if (!flaw_.empty()) return;

  for (const at::Tensor& tensor : call.written) add_write(tensor, entry);
  for (size_t i = 0; i < call.returned.size(); ++i) {
    entry.returned.push_back(add_returned(call.returned[i], step.results[i]));
  }
  tape_.entries.push_back(std::move(entry));
}

void TapeWriter::add_result(const at::Tensor& tensor, AliasId alias) {
  tape_.results.push_back(use(tensor, alias));
  if (!flaw_.empty()) return;
  spoil(history_->fault_in(tensor));
}

Tape TapeWriter::finish(std::span<const Outsider* const> inputs) {
  const std::vector<int> input_of = ledger_->positions_among(inputs);
  tape_.slot_count = static_cast<int>(slots_.size());
  for (SlotId id = 0; id < tape_.slot_count; ++id) {
    const Slot& slot = slots_[id];
    if (!slot.buffer) continue;
    const int input = slot.outsider >= 0 ? input_of[slot.outsider] : -1;
    const at::Tensor& literal = ledger_->recording.buffers[*slot.buffer].literal;
    if (input >= 0 || literal.defined()) {
      tape_.given.push_back({id, input, literal});
    } else if (slot.outsider >= 0) {
      spoil(kUsesData);
    }
  }
  return std::move(tape_);
}

void TapeWriter::spoil(std::string_view deed) {
  if (flaw_.empty()) flaw_ = deed;
}

/// A tensor that has a slot keeps it.
SlotId TapeWriter::add_slot(const at::Tensor& tensor, Slot slot) {
  const auto [found, is_new] = slot_by_identity_.emplace(tensor.unsafeGetTensorImpl(), slots_.size());
  if (is_new) slots_.push_back(slot);
  return found->second;
}

SlotId TapeWriter::use(const at::Tensor& tensor, AliasId alias) {
  if (!tensor.defined()) return kNoSlot;
  if (const int outsider = ledger_->find_outsider(tensor); outsider >= 0) {
    add_slot(tensor, {alias, outsider, ledger_->buffer_of(alias), is_leaf_with_gradient(tensor)});
  }
  const auto found = slot_by_identity_.find(tensor.unsafeGetTensorImpl());
  if (found == slot_by_identity_.end()) {
    spoil(kUsesData);
    return kNoSlot;
  }
  if (slots_[found->second].alias != alias) spoil("has an out= argument resized past the dispatcher");
  check_leaf(tensor);
  if (tensor.is_view()) check_leaf(tensor._base());
  return found->second;
}

void TapeWriter::check_leaf(const at::TensorBase& tensor) {
  const auto found = slot_by_identity_.find(tensor.unsafeGetTensorImpl());
  if (found != slot_by_identity_.end() &&
      slots_[found->second].is_leaf_with_gradient != is_leaf_with_gradient(tensor)) {
    spoil("sets a tensor's requires_grad");
  }
}

void TapeWriter::check_modes() {
  if (c10::InferenceMode::is_enabled()) spoil("uses inference mode");
  if (runtime::Modes::current().is_observed)
    spoil("runs under checkpointing, hooks on saved tensors or anomaly detection");
}

/// A replay that goes astray must be able to put an input back.
void TapeWriter::add_write(const at::Tensor& tensor, Tape::Entry& entry) {
  const SlotId slot = slot_by_identity_.at(tensor.unsafeGetTensorImpl());
  const AliasId after = ledger_->use(tensor);
  const AliasId before = std::exchange(slots_[slot].alias, after);
  if (!ledger_->usage_of(after).is_outsider) return;
  if (before != after) spoil("changes the sizes or strides of an input");
  if (ledger_->recording.aliases[after].geometry.may_repeat()) spoil("writes to an input whose elements share memory");
  entry.overwritten.push_back(slot);
}

/// `first_alias` is kNoAlias unless the tensor is the first of a new buffer.
Tape::Returned TapeWriter::add_returned(const at::Tensor& tensor, AliasId first_alias) {
  if (!tensor.defined()) return {};
  Slot slot;
  if (const AliasId* alias = ledger_->proxies->alias_of(tensor)) slot.alias = *alias;
  if (first_alias != kNoAlias) slot.buffer = ledger_->buffer_of(first_alias);
  return {add_slot(tensor, slot), {tensor.sizes().begin(), tensor.sizes().end()}};
}

}  // namespace fusee::tracing
