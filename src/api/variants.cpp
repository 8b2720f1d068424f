#include "api/variants.h"

#include <algorithm>
#include <list>
#include <mutex>

#include "runtime/arena.h"

namespace fusee::api {

using runtime::Outcome;

/// Those of each request that has been made of a backward pass.
struct CompiledVariant::BackwardPrograms {
  std::mutex mutex;
  std::list<Programs> all;
};

CompiledVariant::CompiledVariant(Host& host, Capture& captured, Context context) : context_(std::move(context)) {
  graph::Graph graph = captured.trace.backward ? split_off_backward(captured) : std::move(captured.joint->graph);
  output_count_ = graph.outputs.size();
  const auto& [name, options, frozen, arena] = context_;
  // A first step makes the gradients and the optimiser's state, and so is seldom taken again.
  const auto is_first = [&](const runtime::Boundary::GradientWrite& write) {
    return write.result >= 0 && captured.trace.boundary.guards.tensors[write.input].has_grad == false;
  };
  if (options.freeze) {
    written_ = driver::written_inputs(graph);
    programs_ = std::make_unique<Programs>(name, std::move(graph), driver::Freezer(frozen, captured.trace.state),
                                           options.verify);
  } else if (!captured.signature->recurs() || std::ranges::any_of(captured.trace.boundary.gradient_writes, is_first)) {
    programs_ = std::make_unique<Programs>(name, std::move(graph), std::nullopt, options.verify);
  } else {
    host.run_long([&] {
      programs_ =
          std::make_unique<Programs>(context_.name, std::move(graph), captured.trace.free, context_.options.verify);
    });
  }
  signature = std::move(captured.signature);
  boundary = std::move(captured.trace.boundary);
}

/// Gives the forward pass.
graph::Graph CompiledVariant::split_off_backward(Capture& captured) {
  backward_programs_ = std::make_shared<BackwardPrograms>();
  const auto compiler = [kept = backward_programs_, name = "the backward pass of " + context_.name,
                         verify = context_.options.verify, arena = context_.arena](graph::Graph graph) {
    const std::scoped_lock lock(kept->mutex);
    Programs* programs = &kept->all.emplace_back(name, std::move(graph), std::nullopt, verify);
    return [programs, arena](std::span<at::Tensor> inputs, std::span<int64_t> free, runtime::Tensors& outputs) {
      Host engine;
      return programs->run(engine, {inputs, free, outputs, *arena, inputs});
    };
  };
  derivative_ = std::make_shared<const autograd::Derivative>(
      autograd::Derivative::Parts{context_.name, std::move(*captured.joint), std::move(*captured.trace.backward),
                                  std::move(captured.replay), captured.trace.differentiated_twice, compiler},
      captured.trace.boundary);
  return derivative_->split.forward();
}

Outcome CompiledVariant::run(Host& host, const runtime::Tensors& inputs, runtime::Words& words,
                             runtime::Tensors& outputs) {
  runtime::Tensors scratch;
  const std::span<const at::Tensor> operands = boundary.operands(inputs, scratch);
  if (!written_.empty()) context_.frozen.promises.note_writes(operands, written_);
  if (!boundary.gradient_writes.empty()) boundary.lend_gradients(inputs, output_count_, outputs);
  const auto run_programs = [&] { return programs_->run(host, {operands, words, outputs, *context_.arena}); };
  if (derivative_) return autograd::run_forward(derivative_, boundary, inputs, words, outputs, run_programs);
  const Outcome outcome = run_programs();
  if (outcome == Outcome::Done) boundary.leave(inputs, outputs, words);
  return outcome;
}

std::string_view CompiledVariant::retirement() const {
  if (is_retired_.load(std::memory_order_relaxed)) return kTooManyPaths;
  if (!derivative_ || !derivative_->differentiated_twice || !*derivative_->differentiated_twice) return {};
  return "its results are differentiated with create_graph=True, and its operators do not make up all of its graph: it "
         "has a custom autograd Function, a hook, a checkpoint, a wrapper tensor or a backward pass of its own. Take "
         "that derivative inside the function.";
}

graph::Graph CompiledVariant::forward_graph() const {
  graph::Graph graph = programs_->graph();
  if (derivative_) graph.outputs.resize(derivative_->split.joint.graph.outputs.size());
  return graph;
}

std::vector<const Programs*> CompiledVariant::all_programs() const {
  std::vector<const Programs*> all{programs_.get()};
  if (!derivative_) return all;
  const std::scoped_lock lock(backward_programs_->mutex);
  for (const Programs& programs : backward_programs_->all) all.push_back(&programs);
  return all;
}

std::vector<std::string> CompiledVariant::replayed_operators() const {
  if (!derivative_ || !derivative_->has_replayed) return {};
  return derivative_->replay->operator_names();
}

void CompiledVariant::add_to(Stats& stats) const {
  for (const Programs* programs : all_programs()) programs->add_to(stats);
  add_operators(replayed_operators(), stats);
}

void discount_passing_owners(runtime::Boundary& boundary, const VariantList<CompiledVariant>& earlier) {
  std::unordered_map<const c10::TensorImpl*, size_t*> owners;
  for (runtime::Boundary::Held& held : boundary.held) owners[held.tensor._unsafe_get_target()] = &held.owners;
  for (int variant = 0; variant < earlier.size(); ++variant) {
    for (const runtime::Boundary::Held& held : earlier[variant].boundary.held) {
      const auto found = owners.find(held.tensor._unsafe_get_target());
      if (found != owners.end()) *found->second = std::min(*found->second, held.owners);
    }
  }
}

}  // namespace fusee::api
