#include "trace/recorder.h"

#include <torch/csrc/autograd/graph_task.h>

#include <algorithm>

#include "support/embedder.h"
#include "trace/draws.h"
#include "trace/limits.h"
#include "trace/onlooker.h"
#include "trace/symbolic/generalise.h"
#include "trace/symbolic/numbers.h"

namespace fusee::tracing {
namespace {

using Form = graph::Argument::Form;

constexpr const char* kReadsMemory =
    "reads a traced tensor's memory directly, as .tolist(), .numpy(), .data_ptr(), torch.tensor([x]) and printing do. "
    "Move that out of the function, or use torch.compile(backend=\"fusee\"), which splits the function around it.";

bool is_wrapped_number(const at::Tensor& tensor) { return tensor.unsafeGetTensorImpl()->is_wrapped_number(); }

/// A Python number, as ATen passes it. The copy is no proxy, so that the recording holds none.
at::Tensor copy_number(const at::Tensor& number) {
  at::Tensor copy = runtime::copy_as(number, runtime::Geometry::of(number));
  copy.unsafeGetTensorImpl()->set_wrapped_number(true);
  return copy;
}

/// Lists are flattened.
std::vector<at::Tensor> tensors_in(std::span<const c10::IValue> returns) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& value : returns) {
    if (value.isTensor()) tensors.push_back(value.toTensor());
    if (!value.isTensorList()) continue;
    for (const c10::IValue& item : value.toListRef()) tensors.push_back(item.toTensor());
  }
  return tensors;
}

bool computes(const Step& step) {
  if (only_measures(step.op)) return false;
  const bool is_view = is_builtin(step.op) && (!step.views.empty() || returns_views(step.op));
  return !is_view || !step.answers.empty() || !made_by(step).empty();
}

/// `reshape` uses `_reshape_alias` for nothing but its operand's own elements.
bool may_stray(const c10::OperatorHandle& op) {
  const std::string& name = op.operator_name().name;
  return addresses_storage(op) && (name != "aten::_reshape_alias" || Hook::enclosing_operator() == name);
}

}  // namespace

Recorder::Recorder(Ledger& ledger, const Parameters& parameters, Copies& copies, Literals& literals,
                   GeneratorWatch& generators, TapeWriter& tape, Verdict& verdict)
    : ledger_(&ledger),
      parameters_(&parameters),
      copies_(&copies),
      literals_(&literals),
      generators_(&generators),
      tape_(&tape),
      verdict_(&verdict),
      checks_(ledger, verdict),
      accumulations_(verdict),
      graph_task_(torch::autograd::get_current_graph_task_id()) {}

void Recorder::on_call(const c10::OperatorHandle& op, torch::jit::Stack& stack, c10::function_ref<void()> run) {
  const Proxies::Alert quiet(*ledger_->proxies, nullptr);
  const size_t count = op.schema().arguments().size();
  Numbers numbers = take_numbers(std::span(stack).last(count));
  if (pass_unrecorded(op, stack)) return run();
  if (op.operator_name().name == "aten::lift_fresh" && lift_literal(stack)) return;
  if (may_make_fake(op, stack)) lift_literal(stack);

  std::optional<Pending> pending;
  verdict_->attempt([&] { pending = begin(op, torch::jit::last(stack, count), std::move(numbers)); });
  if (ledger_->rehearsal) {
    TORCH_CHECK(pending, verdict_->reason());
    checks_.check_rehearsed(pending->step, pending->written);
  }
  // The other processes do not rehearse.
  const bool is_skipped = ledger_->rehearsal && is_restated_collective(op);
  // This matters only if the function goes on: then its path depends on whether the operator raises.
  const auto abandon = [&] {
    verdict_->abandon_for(c10::str("catches an error of ", name_of(op), ". Move that call out of the function."));
  };
  try {
    is_skipped ? torch::jit::drop(stack, count) : run();
  } catch (const std::exception& error) {
    if (is_out_of_memory(error)) verdict_->refuse_for_now(kOutOfMemory);
    abandon();
    throw;
  } catch (...) {
    abandon();
    throw;
  }
  if (pending) verdict_->attempt([&] { end(std::move(*pending), stack); });
}

void Recorder::on_unheard_read(const std::string& op) {
  verdict_->refuse_for(c10::str("calls ", op,
                                ", which reads a tensor's memory past the dispatcher. Move that call out of "
                                "the function."));
}

void Recorder::on_unheard_detach() { tape_->spoil("calls detach_(), or an operator from below autograd"); }

void Recorder::on_hidden_item() { verdict_->refuse_for(kReadsMemory); }

void Recorder::on_hidden_collective(const std::string& op) {
  verdict_->refuse_for(c10::str("calls ", op,
                                ", which runs a collective that fusee could not keep from running twice. "
                                "Call the collective from the function itself."));
}

void Recorder::on_key_lost() {
  verdict_->refuse_for(
      "calls an operator while the dispatch key Fake, which fusee records with, is switched off. as_subclass() and "
      "_make_subclass() do that within a __torch_dispatch__. Use _make_wrapper_subclass() there.");
}

void Recorder::on_memory_access(AliasId alias) {
  if (ledger_->recording.aliases[alias].geometry.device.is_meta()) return;
  const std::string& op = Hook::enclosing_operator();
  if (!op.empty()) return on_unheard_read(op);
  if (Glance::is_present() || literals_->accept_raw_access(alias)) return;
  if (is_in_backward()) return accumulations_.suspect(alias, kReadsMemory);
  verdict_->refuse_for(kReadsMemory);
}

void Recorder::on_storage_access(AliasId alias) {
  if (Hook::enclosing_operator().empty() && !accumulations_.excuses_storage_access(alias)) on_memory_access(alias);
}

void Recorder::on_data_assigned() {
  verdict_->abandon_for("assigns the .data of a traced tensor. Write to it with copy_() instead.");
}

bool Recorder::on_contiguity_question(AliasId alias, c10::MemoryFormat format, bool really) {
  return copies_->is_contiguous(alias, format, really);
}

/// Leaves the examples in their places.
Recorder::Numbers Recorder::take_numbers(std::span<c10::IValue> arguments) const {
  Numbers numbers;
  for (c10::IValue& value : arguments) {
    if (const std::optional<graph::Argument>& found = numbers.emplace_back(numbers_in(*ledger_->symbols, value))) {
      value = example_of(ledger_->scope(), *found);
    } else {
      pin_numbers(*ledger_->symbols, value);
    }
  }
  return numbers;
}

/// A fake tensor is made by detaching a meta tensor that the hook has let pass.
bool Recorder::may_make_fake(const c10::OperatorHandle& op, const torch::jit::Stack& stack) const {
  return op.operator_name().name == "aten::detach" && stack.back().toTensor().is_meta() &&
         ledger_->proxies->alias_of(stack.back().toTensor()) == nullptr;
}

/// Puts a literal in the place of the last argument, if that is one.
bool Recorder::lift_literal(torch::jit::Stack& stack) {
  at::Tensor literal;
  verdict_->attempt([&] { literal = literals_->lift(stack.back().toTensor()); });
  if (!literal.defined()) return false;
  tape_->add_literal(literal);
  stack.back() = std::move(literal);
  return true;
}

bool Recorder::pass_unrecorded(const c10::OperatorHandle& op, const torch::jit::Stack& stack) {
  const std::string& name = op.operator_name().name;
  const bool wraps = name == "_c10d_functional::_wrap_tensor_autograd";
  const bool waits = name == "_c10d_functional::wait_tensor";
  // The wrapper takes the real sizes of its tensor.
  if (wraps) ledger_->pin(stack.back().toTensor());
  if (waits) verdict_->attempt([&] { checks_.check_awaited(stack.back().toTensor()); });
  return wraps || waits || is_annotation(op);
}

bool Recorder::is_in_backward() const { return torch::autograd::get_current_graph_task_id() != graph_task_; }

Recorder::Pending Recorder::begin(const c10::OperatorHandle& op, Arguments arguments, Numbers numbers) {
  checks_.check_operator(op);
  auto source = std::make_shared<const graph::Source>(graph::Source{name_of(op), verdict_->location()});
  Pending pending{{op, std::move(source), {}, {}, {}, {}, {}, {}, {}}, {}, {}, generator_of(op, arguments), {}};
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (std::optional<graph::Argument>& symbolic = numbers[i]) {
      resolve_numbers(ledger_->scope(), pending.step.arguments.emplace_back(std::move(*symbolic)));
    } else {
      add_argument(pending, arguments[i], writes(op, arguments, i));
    }
  }
  checks_.check_storage_access(pending.step, arguments);
  if (pending.generator) generators_->before_draw(*pending.generator);
  return pending;
}

void Recorder::add_argument(Pending& pending, const c10::IValue& value, bool written) {
  graph::Argument argument;
  const size_t first_operand = pending.step.operands.size();
  if (value.isTensor() && value.toTensor().defined() && !is_wrapped_number(value.toTensor())) {
    argument.form = Form::Tensor;
    add_operand(pending, value.toTensor(), written);
  } else if (value.isTensor()) {
    argument.constant = value.toTensor().defined() ? copy_number(value.toTensor()) : at::Tensor();
  } else if (value.isTensorList() || value.isOptionalTensorList()) {
    argument.form = value.isTensorList() ? Form::TensorList : Form::OptionalTensorList;
    for (const c10::IValue& item : value.toListRef()) {
      add_operand(pending, item.isNone() ? at::Tensor() : item.toTensor(), written);
    }
  } else {
    if (!is_collective(pending.step.op)) require_constant(value, pending.step.source->op);
    argument.constant = value;
  }
  argument.tensors = static_cast<int>(pending.step.operands.size() - first_operand);
  argument.written = written && argument.form != Form::Constant;
  pending.step.arguments.push_back(std::move(argument));
}

void Recorder::add_operand(Pending& pending, const at::Tensor& tensor, bool written) {
  if (tensor.defined() ? is_wrapped_number(tensor) : written) {
    throw Untraceable(c10::str("calls ", pending.step.source->op, " with a list that holds more than tensors."));
  }
  const AliasId alias = tensor.defined() ? ledger_->use(tensor) : kNoAlias;
  pending.step.operands.push_back(alias);
  pending.operands.push_back(tensor);
  accumulations_.on_operand(alias);
  if (alias != kNoAlias && !returns_views(pending.step.op)) literals_->settle(tensor, alias);
  if (!written) return;
  pending.written.push_back(tensor);
  ledger_->proxies->set_symbolic(tensor, false);
}

void Recorder::end(Pending pending, torch::jit::Stack& stack) {
  Step& step = pending.step;
  const std::span<c10::IValue> returns = std::span(stack).last(step.op.schema().returns().size());
  // A collective leaves every geometry as it is, and checks the sizes itself.
  const std::vector<Generalised> placed =
      is_collective(step.op)
          ? std::vector<Generalised>(pending.written.size())
          : generalise(*ledger_, *parameters_, step, {pending.operands, pending.written, tensors_in(returns)});
  for (size_t i = 0; i < pending.written.size(); ++i) {
    (only_reshapes(step.op) ? step.views : step.written).push_back(ledger_->note_write(pending.written[i], placed[i]));
  }
  for (c10::IValue& value : returns) add_return(pending, value, std::span(placed).subspan(pending.written.size()));

  step.computes = computes(step) && !literals_->take_valueless(step, pending.returned);
  if (pending.generator) note_draw(step, *pending.generator);
  checks_.check_effects(step);
  tape_->add_step(step, {pending.operands, pending.written, pending.returned});
  const bool is_blank = step.source->op == "aten::empty.memory_format";
  ledger_->recording.steps.push_back(std::move(step));
  if (is_blank) literals_->add_blank();
}

void Recorder::add_return(Pending& pending, c10::IValue& value, std::span<const Generalised> placed) {
  const auto add = [&](at::Tensor tensor) {
    return pending.returned.emplace_back(add_result(pending, std::move(tensor), placed[pending.returned.size()]));
  };
  if (value.isTensor()) {
    value = add(value.toTensor());
  } else if (value.isTensorList()) {
    std::vector<at::Tensor> tensors = value.toTensorVector();
    for (at::Tensor& tensor : tensors) tensor = add(std::move(tensor));
    value = std::move(tensors);
  } else {
    require_constant(value, pending.step.source->op);
    pending.step.answers.push_back(value);
    value = generalise_answer(*ledger_, *parameters_, pending.step, value);
  }
}

/// Gives what the function gets in the place of `tensor`.
at::Tensor Recorder::add_result(Pending& pending, at::Tensor tensor, const Generalised& placed) {
  Step& step = pending.step;
  step.results.push_back(kNoAlias);
  if (!tensor.defined()) return tensor;
  if (std::ranges::any_of(pending.operands, [&](const at::Tensor& operand) { return operand.is_same(tensor); })) {
    return tensor;
  }
  if (tensor.requires_grad()) {
    throw Untraceable(
        c10::str("needs a gradient through ", step.source->op,
                 ", which has no derivative of its own. Give it one with torch.library.register_autograd."));
  }

  if (const std::optional<BufferId> buffer = viewed_buffer(step, tensor)) {
    step.views.push_back(ledger_->add_view(*buffer, tensor, may_stray(step.op), placed));
    return ledger_->proxies->wrap(tensor, step.views.back());
  }
  const AliasId alias = step.results.back() = ledger_->add_buffer(tensor, placed);
  for (const AliasId other : step.results) {
    // Results in one allocation are known to lie apart in this call alone.
    if (other == kNoAlias || other == alias || !ledger_->lies_in(tensor, ledger_->buffer_of(other))) continue;
    ledger_->pin(alias);
    ledger_->pin(other);
  }
  const bool is_uninitialised = step.source->op.find("empty") != std::string::npos;
  ledger_->usage_of(alias).hides_values = !is_uninitialised && storage_of(tensor).nbytes() > tensor.nbytes();
  return ledger_->proxies->wrap(tensor, alias);
}

/// Schemas lie about aliases, so the storages are asked.
std::optional<BufferId> Recorder::viewed_buffer(const Step& step, const at::Tensor& tensor) const {
  for (const AliasId operand : step.operands) {
    if (operand != kNoAlias && ledger_->lies_in(tensor, ledger_->buffer_of(operand)))
      return ledger_->buffer_of(operand);
  }
  // Results that merely share an allocation are buffers apart.
  for (const AliasId result : step.results) {
    if (result == kNoAlias || !ledger_->lies_in(tensor, ledger_->buffer_of(result))) continue;
    if (share_memory(ledger_->recording.aliases[result].geometry, runtime::Geometry::of(tensor))) {
      return ledger_->buffer_of(result);
    }
  }
  return std::nullopt;
}

void Recorder::note_draw(Step& step, const at::Generator& generator) {
  const std::vector<Step>& steps = ledger_->recording.steps;
  const GeneratorWatch::Draw draw = generators_->after_draw(
      generator, steps.size(), [&](size_t earlier) { return draws_alike(*ledger_, steps[earlier], step); });
  step.may_draw = true;
  step.repeats = draw.repeats;
  if (!draw.is_empty || !is_builtin(step.op)) return;
  // With other sizes it would draw, and nothing shows from which state.
  for (const AliasId alias : made_by(step)) ledger_->pin(alias);
}

}  // namespace fusee::tracing
