#include "api/verify.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/util/ScopeExit.h>
#include <fusee/error.h>

#include <utility>
#include <vector>

#include "driver/interpret.h"

namespace fusee::api {
namespace {

std::vector<std::pair<at::Generator, at::Tensor>> generator_states(const graph::Graph& graph) {
  std::vector<std::pair<at::Generator, at::Tensor>> states;
  const auto save = [&](const at::Generator& generator) { states.emplace_back(generator, generator.get_state()); };
  save(at::detail::getDefaultCPUGenerator());
  for (const graph::Node& node : graph.nodes()) {
    if (!node.call) continue;
    for (const graph::Argument& argument : node.call->arguments) {
      if (argument.constant.isGenerator() && argument.constant.toGenerator().defined())
        save(argument.constant.toGenerator());
    }
  }
  return states;
}

/// Nothing if it misses or raises.
std::optional<driver::Evaluation> evaluate_unseen(const graph::Graph& graph, std::span<const at::Tensor> inputs) {
  auto states = generator_states(graph);
  const auto restore = c10::make_scope_exit([&] {
    for (auto& [generator, state] : states) generator.set_state(state);
  });
  try {
    return driver::evaluate(graph, inputs);
  } catch (const c10::Error&) {
    return std::nullopt;
  }
}

/// Wide enough for the rounding of a whole model, whose errors scale with its largest values: this looks for bugs.
double tolerance_of(c10::ScalarType dtype) {
  const size_t bytes = c10::elementSize(c10::toRealValueType(dtype));
  return bytes == sizeof(double) ? 1e-7 : (bytes == sizeof(float) ? 1e-4 : 2e-2);
}

bool is_close(const at::Tensor& got, const at::Tensor& want) {
  if (want.is_meta() || want.numel() == 0) return true;
  if (!want.is_floating_point() && !want.is_complex()) return got.equal(want);
  const c10::ScalarType wide = want.is_complex() ? c10::kComplexDouble : c10::kDouble;
  const at::Tensor reference = want.to(wide);
  const double tolerance = tolerance_of(want.scalar_type());
  const auto scale = reference.abs().nan_to_num(0, 0, 0).max().item<double>();
  return got.to(wide).allclose(reference, tolerance, tolerance * scale, /*equal_nan=*/true);
}

std::string origin_of(const graph::Graph& graph, graph::ValueId value) {
  const graph::Source& source = *graph.definition(value)->source;
  return source.location.empty() ? source.op : c10::str(source.op, " at ", source.location);
}

[[noreturn]] void report(const std::string& name, const std::string& what) {
  throw Error(c10::str("fusee: once compiled, ", name, " differs from ATen in ", what,
                       ". This is a bug in fusee; FUSEE_DEBUG=passes shows the graph after each pass."));
}

}  // namespace

runtime::Outcome run_verified(const std::string& name, const graph::Graph& graph, const runtime::Program& program,
                              std::span<const at::Tensor> inputs, runtime::Tensors& outputs) {
  const std::optional<driver::Evaluation> want = evaluate_unseen(graph, inputs);
  const runtime::Outcome outcome = program.run(inputs, outputs);
  if (outcome != runtime::Outcome::Done) return outcome;

  if (!want) report(name, "that it gives an answer where ATen raises or takes another path");
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    if (!is_close(outputs[i], want->outputs[i])) report(name, "the result of " + origin_of(graph, graph.outputs[i]));
  }
  for (size_t i = 0; i < graph.writes.size(); ++i) {
    const auto& [input, values] = want->writes[i];
    if (!is_close(inputs[input], values)) report(name, "what is written by " + origin_of(graph, graph.writes[i].value));
  }
  return outcome;
}

}  // namespace fusee::api
