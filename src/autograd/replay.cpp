#include "autograd/replay.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <optional>

#include "driver/operator_call.h"
#include "runtime/geometry.h"
#include "runtime/parameters.h"
#include "runtime/rollback.h"
#include "support/embedder.h"

namespace fusee::autograd {
namespace {

using runtime::Outcome;
using tracing::kNoSlot;
using tracing::SlotId;
using tracing::Tape;

/// Sets the modes of each step in turn, and the caller's again at the end. Autocast's cache is off, as it was in the
/// trace: nothing here would empty it.
class StepModes {
 public:
  StepModes() { at::autocast::set_autocast_cache_enabled(false); }
  ~StepModes() {
    at::autocast::set_autocast_cache_enabled(autocast_cached_);
    at::autocast::set_autocast_dtype(c10::kCPU, autocast_dtype_);
  }
  StepModes(const StepModes&) = delete;
  StepModes& operator=(const StepModes&) = delete;

  void enter(const Tape::Entry& entry) const {
    c10::GradMode::set_enabled(entry.grad);
    const bool casts = entry.autocast != c10::ScalarType::Undefined;
    at::autocast::set_autocast_enabled(c10::kCPU, casts);
    at::autocast::set_autocast_dtype(c10::kCPU, casts ? entry.autocast : autocast_dtype_);
  }

 private:
  c10::AutoGradMode grad_{c10::GradMode::is_enabled()};
  c10::impl::ForceDispatchKeyGuard keys_;
  c10::impl::ExcludeDispatchKeyGuard no_autocast_{c10::autocast_dispatch_keyset};
  c10::ScalarType autocast_dtype_ = at::autocast::get_autocast_dtype(c10::kCPU);
  bool autocast_cached_ = at::autocast::is_autocast_cache_enabled();
};

std::vector<std::vector<SlotId>> find_last_uses(const Tape& tape) {
  std::vector<std::vector<SlotId>> last_uses(tape.entries.size());
  std::vector<bool> is_needed(tape.slot_count);
  for (const SlotId slot : tape.results) is_needed[slot] = true;
  for (size_t i = tape.entries.size(); i-- > 0;) {
    const auto note = [&](SlotId slot) {
      if (slot == kNoSlot || is_needed[slot]) return;
      is_needed[slot] = true;
      last_uses[i].push_back(slot);
    };
    for (const SlotId slot : tape.entries[i].operands) note(slot);
    for (const Tape::Returned& returned : tape.entries[i].returned) note(returned.slot);
  }
  return last_uses;
}

at::Generator generator_of(const tracing::Step& step) {
  for (const graph::Argument& argument : step.arguments) {
    const c10::IValue& value = argument.constant;
    if (value.isGenerator() && value.toGenerator().defined()) return value.toGenerator();
  }
  return at::detail::getDefaultCPUGenerator();
}

/// Has no bindings and no results: the tape tells what comes back.
runtime::OperatorCall call_of(const tracing::Step& step, sym::CalculatorBuilder& calculator) {
  runtime::OperatorCall call{step.op, {}, step.answers, {}, {}};
  for (const graph::Argument& argument : step.arguments) {
    call.arguments.push_back(driver::make_argument(argument, calculator));
  }
  return call;
}

}  // namespace

class Replay::Run {
 public:
  Run(const Replay& replay, std::span<const at::Tensor> inputs, std::span<const int64_t> free)
      : replay_(&replay), slots_(replay.tape_.slot_count), registers_(runtime::calculate(replay.calculator_, free)) {
    for (const Tape::Given& given : replay.tape_.given) {
      slots_[given.slot] = given.input >= 0 ? inputs[given.input]
                                            : runtime::copy_as(given.literal, runtime::Geometry::of(given.literal));
    }
  }

  /// False if the data leads down another path, which is checked only if the writes can be put back.
  bool take_steps(runtime::Rollback* rollback, runtime::Tensors& results) {
    const StepModes modes;
    for (size_t i = 0; i < replay_->steps_.size(); ++i) {
      modes.enter(replay_->tape_.entries[i]);
      if (!take(replay_->steps_[i], replay_->tape_.entries[i], rollback)) return false;
      for (const SlotId slot : replay_->last_uses_[i]) slots_[slot].reset();
    }
    for (const SlotId slot : replay_->tape_.results) results.push_back(slots_[slot]);
    return true;
  }

 private:
  bool take(const runtime::OperatorCall& step, const Tape::Entry& entry, runtime::Rollback* rollback) {
    if (rollback != nullptr) {
      for (const SlotId slot : entry.overwritten) rollback->save(slots_[slot]);
    }
    push_arguments(step, entry.operands);
    // Factories are called so, or the operator that fills their result would count as a write to it.
    std::optional<at::AutoDispatchBelowADInplaceOrView> below_autograd;
    if (entry.operands.empty()) below_autograd.emplace();
    step.op.callBoxed(stack_);
    runtime::Tensors tensors;
    if (rollback == nullptr)
      std::erase_if(stack_, [](const auto& value) { return !value.isTensor() && !value.isTensorList(); });
    const std::span<const c10::IValue> answers(step.answers.data(), rollback != nullptr ? step.answers.size() : 0);
    if (!runtime::unpack_returns(stack_, answers, tensors) || tensors.size() != entry.returned.size()) return false;
    if (rollback != nullptr && !std::ranges::equal(tensors, entry.returned, has_traced_sizes)) return false;
    for (size_t i = 0; i < tensors.size(); ++i) {
      // A slot that is taken has the operand that came back, or the literal that the function put into this tensor.
      const SlotId slot = entry.returned[i].slot;
      if (slot != kNoSlot && !slots_[slot].defined()) slots_[slot] = std::move(tensors[i]);
    }
    return true;
  }

  void push_arguments(const runtime::OperatorCall& step, std::span<const SlotId> slots) {
    runtime::Tensors tensors;
    for (const SlotId slot : slots) tensors.push_back(slot == kNoSlot ? at::Tensor() : slots_[slot]);
    std::span<const at::Tensor> operands = tensors;
    stack_.clear();
    for (const runtime::OperatorCall::Argument& argument : step.arguments) {
      stack_.push_back(runtime::pack(argument, operands.first(argument.tensors), registers_));
      operands = operands.subspan(argument.tensors);
    }
  }

  static bool has_traced_sizes(const at::Tensor& tensor, const Tape::Returned& traced) {
    return tensor.defined() ? traced.slot != kNoSlot && tensor.sizes() == c10::IntArrayRef(traced.sizes)
                            : traced.slot == kNoSlot;
  }

  const Replay* replay_;
  std::vector<at::Tensor> slots_;
  torch::jit::Stack stack_;
  runtime::RegisterFile registers_;
};

Replay::Replay(const tracing::Recording& recording, Tape tape)
    : tape_(std::move(tape)), last_uses_(find_last_uses(tape_)) {
  sym::CalculatorBuilder calculator(recording.scope.get(), sym::CalculatorBuilder::Checks::None);
  for (size_t i = 0; i < tape_.entries.size(); ++i) {
    steps_.push_back(call_of(recording.steps[i], calculator));
    if (!tape_.entries[i].may_draw) continue;
    at::Generator generator = generator_of(recording.steps[i]);
    if (std::ranges::count(generators_, generator) == 0) generators_.push_back(std::move(generator));
  }
  calculator_ = std::move(calculator).finish();
  for (const Tape::Given& given : tape_.given) {
    if (given.input >= 0) inputs_.push_back(given.input);
  }
}

Outcome Replay::run(std::span<const at::Tensor> inputs, runtime::Tensors& results) const {
  runtime::Rollback rollback;
  for (const at::Generator& generator : generators_) rollback.save(generator);
  Outcome outcome = Outcome::Missed;
  try {
    if (Run(*this, inputs, {}).take_steps(&rollback, results)) return Outcome::Done;
  } catch (const std::exception& error) {
    rethrow_if_interrupt(error);
    // The function may catch it, or have changed its state before it.
    outcome = Outcome::Failed;
  }
  rollback.restore();
  return outcome;
}

runtime::Tensors Replay::repeat(std::span<const at::Tensor> inputs, std::span<const int64_t> free) const {
  runtime::Tensors results;
  const bool is_done = Run(*this, inputs, free).take_steps(nullptr, results);
  TORCH_INTERNAL_ASSERT(is_done);
  return results;
}

std::vector<std::string> Replay::operator_names() const {
  std::vector<std::string> names(steps_.size());
  std::ranges::transform(steps_, names.begin(), [](const auto& step) { return toString(step.op.operator_name()); });
  return names;
}

}  // namespace fusee::autograd
