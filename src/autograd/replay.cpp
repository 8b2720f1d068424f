#include "autograd/replay.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <optional>

#include "driver/operator_call.h"
#include "runtime/geometry.h"
#include "runtime/rollback.h"
#include "trace/history.h"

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
runtime::OperatorCall constant_call(const tracing::Step& step) {
  sym::CalculatorBuilder only_constants(nullptr, sym::CalculatorBuilder::Checks::None);
  runtime::OperatorCall call{step.op, {}, step.answers, {}, {}};
  for (const graph::Argument& argument : step.arguments) {
    call.arguments.push_back(driver::make_argument(argument, only_constants));
  }
  return call;
}

}  // namespace

class Replay::Run {
 public:
  Run(const Replay& replay, std::span<const at::Tensor> inputs) : replay_(&replay), slots_(replay.tape_.slot_count) {
    for (const Tape::Given& given : replay.tape_.given) {
      slots_[given.slot] = given.input >= 0 ? inputs[given.input]
                                            : runtime::copy_as(given.literal, runtime::Geometry::of(given.literal));
    }
    for (const at::Generator& generator : replay.generators_) rollback_.save(generator);
  }

  Outcome finish(runtime::Tensors& results) {
    const Outcome outcome = take_steps();
    if (outcome == Outcome::Done) {
      for (const SlotId slot : replay_->tape_.results) results.push_back(slots_[slot]);
    } else {
      rollback_.restore();
    }
    return outcome;
  }

 private:
  Outcome take_steps() {
    const StepModes modes;
    try {
      for (size_t i = 0; i < replay_->steps_.size(); ++i) {
        modes.enter(replay_->tape_.entries[i]);
        if (!take(replay_->steps_[i], replay_->tape_.entries[i])) return Outcome::Missed;
        for (const SlotId slot : replay_->last_uses_[i]) slots_[slot].reset();
      }
    } catch (const std::exception&) {
      // The function may catch it, or have changed its state before it.
      return Outcome::Failed;
    }
    return Outcome::Done;
  }

  /// False if the data leads down another path.
  bool take(const runtime::OperatorCall& step, const Tape::Entry& entry) {
    for (const SlotId slot : entry.overwritten) rollback_.save(slots_[slot]);
    push_arguments(step, entry.operands);
    // Factories are called so, or the operator that fills their result would count as a write to it.
    std::optional<at::AutoDispatchBelowADInplaceOrView> below_autograd;
    if (entry.operands.empty()) below_autograd.emplace();
    step.op.callBoxed(stack_);
    return unpack(step.answers, entry.returned);
  }

  void push_arguments(const runtime::OperatorCall& step, std::span<const SlotId> slots) {
    runtime::Tensors tensors;
    for (const SlotId slot : slots) tensors.push_back(slot == kNoSlot ? at::Tensor() : slots_[slot]);
    std::span<const at::Tensor> operands = tensors;
    stack_.clear();
    for (const runtime::OperatorCall::Argument& argument : step.arguments) {
      stack_.push_back(runtime::pack(argument, operands.first(argument.tensors), {}));
      operands = operands.subspan(argument.tensors);
    }
  }

  bool unpack(std::span<const c10::IValue> answers, std::span<const Tape::Returned> returned) {
    runtime::Tensors tensors;
    if (!runtime::unpack_returns(stack_, answers, tensors) || tensors.size() != returned.size()) return false;
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!keep(std::move(tensors[i]), returned[i])) return false;
    }
    return true;
  }

  bool keep(at::Tensor tensor, const Tape::Returned& traced) {
    if (traced.slot == kNoSlot) return !tensor.defined();
    if (!tensor.defined() || tensor.sizes() != c10::IntArrayRef(traced.sizes)) return false;
    // A slot that is taken has the operand that came back, or the literal that the function put into this tensor.
    if (!slots_[traced.slot].defined()) slots_[traced.slot] = std::move(tensor);
    return true;
  }

  const Replay* replay_;
  std::vector<at::Tensor> slots_;
  torch::jit::Stack stack_;
  runtime::Rollback rollback_;
};

Replay::Replay(std::span<const tracing::Step> steps, Tape tape)
    : tape_(std::move(tape)), last_uses_(find_last_uses(tape_)) {
  for (size_t i = 0; i < steps.size(); ++i) {
    steps_.push_back(constant_call(steps[i]));
    if (!tape_.entries[i].may_draw) continue;
    at::Generator generator = generator_of(steps[i]);
    if (std::ranges::count(generators_, generator) == 0) generators_.push_back(std::move(generator));
  }
}

Outcome Replay::run(std::span<const at::Tensor> inputs, runtime::Tensors& results) const {
  return tracing::is_autograd_observed() ? Outcome::Failed : Run(*this, inputs).finish(results);
}

}  // namespace fusee::autograd
