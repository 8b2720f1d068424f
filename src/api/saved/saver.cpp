#include "api/saved/saver.h"

#include <ATen/ops/zeros.h>
#include <fusee/error.h>

#include "api/saved/portable.h"
#include "runtime/gradient.h"
#include "store/file.h"
#include "store/tensors.h"
#include "store/words.h"

namespace fusee::api {
namespace {

using runtime::Boundary;

/// What a loaded function does not check again, or what would only make a variant that no call fits.
bool still_fits(const runtime::TensorGuard& guard, const at::Tensor& weight) {
  if (weight.requires_grad() != guard.requires_grad || weight.scalar_type() != guard.layout.dtype) return false;
  if (guard.hooks && runtime::count_hooks(weight) != *guard.hooks) return false;
  return !guard.has_shape || runtime::has_shape(*weight.unsafeGetTensorImpl(), guard.layout);
}

}  // namespace

Saver::Saver(const Function& function, store::ParameterNames parameters)
    : function_(&function), saved_{function.name(), std::move(parameters), function.options().freeze} {}

int Saver::add_cell(const std::string& name, Value value) {
  const int uses = ++uses_of_name_[name];
  saved_.state.push_back({uses == 1 ? name : c10::str(name, "#", uses), std::move(value)});
  return static_cast<int>(saved_.state.size()) - 1;
}

Saver::Known& Saver::known(const at::Tensor& tensor) {
  return tensors_.try_emplace(tensor.unsafeGetTensorImpl(), Known{tensor}).first->second;
}

void Saver::name_weight(const at::Tensor& weight, std::string name) {
  if (std::string& kept = known(weight).name; kept.empty()) kept = std::move(name);
}

int Saver::cell_of(const at::Tensor& weight) {
  Known& entry = known(weight);
  if (entry.cell >= 0) return entry.cell;
  const std::string name = entry.name.empty() ? "tensor" : entry.name;
  if (!store::is_plain(weight)) throw Error(name + " is not a plain, dense tensor on the CPU");
  return entry.cell = add_cell(name, weight);
}

/// Adds the tensors that the core itself finds to the weights, and sets all inputs that are state. False if stale.
bool Saver::gather(const Boundary& boundary, Interface& interface, runtime::Tensors& inputs) const {
  store::Filling filling{runtime::Tensors(boundary.guards.tensors.size()), {}, runtime::Words(interface.number_count)};
  for (const auto& [cell, outline] : interface.reads) {
    if (!store::match(outline, saved_.state[cell].value, filling)) return false;
  }
  inputs = std::move(filling.inputs);
  std::vector<Interface::Weight>& weights = interface.weights;
  int position = boundary.first_gradient() - static_cast<int>(boundary.held.size());
  for (const Boundary::Held& held : boundary.held) {
    if (!weights.emplace_back(Interface::Weight{position++, held.lock()}).tensor.defined()) return false;
  }
  for (const auto& [input, tensor] : weights) inputs[input] = tensor;
  for (const Boundary::Wrapper& wrapper : boundary.wrappers) {
    runtime::Tensors parts;
    if (!inputs[wrapper.input].defined()) continue;
    if (!wrapper.form->take_apart(inputs[wrapper.input], parts)) return false;
    position = wrapper.first_part;
    for (const at::Tensor& part : parts) {
      inputs[position] = part;
      weights.push_back({position++, part});
    }
  }
  return std::ranges::all_of(weights, [&](const Interface::Weight& weight) {
    return still_fits(boundary.guards.tensors[weight.input], weight.tensor);
  });
}

void Saver::add_weights(const Boundary& boundary, std::span<const Interface::Weight> weights, store::Variant& variant) {
  for (const Boundary::Wrapper& wrapper : boundary.wrappers) {
    if (variant.inputs[wrapper.input].sets_grad) throw Error("it trains a wrapper tensor, which needs its class");
    variant.inputs[wrapper.input] = {.is_absent = true};
    const auto whole = std::ranges::find(weights, wrapper.input, &Interface::Weight::input);
    if (whole == weights.end()) throw Error("it replaces a wrapper tensor in its state, which needs that one's class");
    const std::string name = known(whole->tensor).name;
    for (const auto& [input, tensor] : weights) {
      const int part = input - wrapper.first_part;
      if (part >= 0 && part < wrapper.part_count) name_weight(tensor, c10::str(name, ".", part));
    }
  }
  const std::vector<bool> is_used = store::used_inputs(variant);
  for (const auto& [input, tensor] : weights) {
    if (!is_used[input]) variant.inputs[input] = {.is_absent = true};
    if (!variant.inputs[input].is_absent) {
      variant.reads.push_back({cell_of(tensor), {.form = store::Outline::Form::Input, .index = input}});
    }
  }
}

void Saver::add(const CompiledVariant& variant, Interface interface) {
  const Boundary& boundary = variant.boundary;
  runtime::Tensors state;
  if (!gather(boundary, interface, state)) return;
  if (!variant.signature->recurs()) {
    throw Error("its next call would leave its state unlike it is now. Call it until that has settled");
  }
  std::vector<bool> is_argument(state.size());
  store::mark_inputs(interface.arguments, is_argument);
  store::Variant portable = make_portable(variant, is_argument);
  portable.arguments = std::move(interface.arguments);
  portable.reads = std::move(interface.reads);
  portable.number_count = interface.number_count;
  portable.returns = std::move(interface.returns);
  portable.writes = std::move(interface.writes);
  add_weights(boundary, interface.weights, portable);

  bool can_start = true;
  for (size_t i = 0; i < state.size(); ++i) {
    const store::Input& input = portable.inputs[i];
    if (input.gradient_of && state[*input.gradient_of].defined()) known(state[*input.gradient_of]).needs_grad = true;
    if (!input.has_grad || !state[i].defined()) continue;
    known(state[i]).shows_grad = true;
    can_start &= *input.has_grad == runtime::gradient_of(state[i]).defined();
  }
  can_start_ |= can_start;
  saved_.variants.push_back(std::move(portable));
}

/// It has the same memory and no history, and only as much of a `.grad` as is needed.
at::Tensor Saver::stand_in_for(const at::Tensor& tensor) {
  Known& entry = known(tensor);
  if (entry.stand_in.defined()) return entry.stand_in;
  if (!store::is_plain(tensor)) throw Error("its state has a tensor that is not a plain, dense one on the CPU");
  entry.stand_in = store::tensor_in(tensor.storage(), runtime::Geometry::of(tensor));
  entry.stand_in.set_requires_grad(tensor.requires_grad() && !runtime::has_history(tensor));
  const at::Tensor& grad = runtime::gradient_of(tensor);
  if (grad.defined() && entry.needs_grad) {
    entry.stand_in.mutable_grad() = stand_in_for(grad);
  } else if (grad.defined() && entry.shows_grad) {
    entry.stand_in.mutable_grad() = at::zeros({}, tensor.options()).expand(tensor.sizes());
  }
  return entry.stand_in;
}

store::Saved Saver::finish() && {
  if (function_->variants().empty()) {
    const std::vector<std::string> refusals = function_->refusals();
    if (!refusals.empty()) throw Error("it runs eagerly: " + refusals.back());
    if (function_->stats().traces > 0)
      throw Error("none of its traces so far was kept. Call it once more, then save it");
    throw Error("it has no trace yet. Call it first, with arguments like those that it will get");
  }
  if (!can_start_) {
    throw Error(
        "none of its traces fits its state as that is now, as after an optimiser's first step or a call of "
        "eval(). Call it once more, then save it");
  }
  for (store::Cell& cell : saved_.state) {
    store::Filling filling;
    const store::Outline outline = store::outline_of(cell.value, filling.inputs);
    for (at::Tensor& tensor : filling.inputs) tensor = stand_in_for(tensor);
    cell.value = store::fill(outline, filling);
  }
  return std::move(saved_);
}

void save(const std::string& name, const std::filesystem::path& path, c10::function_ref<store::Saved()> describe) {
  try {
    store::write(describe(), path);
  } catch (const Error& cause) {
    throw Error(store::sentence(c10::str("fusee: cannot save ", name, " to ", path.string(), ": ", cause.what())));
  }
}

}  // namespace fusee::api
