// Results alone cannot tell a fault from rounding that has grown on its way, as through an argmax. So where they
// differ, the graph is compiled again to give every operator's results, and each is held to what ATen makes of the
// compiled operands.
#include "api/verify.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/util/ScopeExit.h>
#include <fusee/error.h>

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "driver/compile.h"
#include "driver/interpret.h"
#include "runtime/geometry.h"

namespace fusee::api {
namespace {

bool has_rounding(const at::Tensor& tensor) { return tensor.is_floating_point() || tensor.is_complex(); }

at::Tensor widened(const at::Tensor& tensor) {
  return tensor.to(tensor.is_complex() ? c10::kComplexDouble : c10::kDouble);
}

/// Without infinities, NaNs and the huge numbers that mask attention, any of which would excuse every error.
at::Tensor magnitudes_of(const at::Tensor& tensor) {
  const at::Tensor magnitudes = widened(tensor).abs();
  return magnitudes.where(magnitudes.lt(1e30), 0);
}

/// Errors scale with the largest values, and this looks for faults and not for the last bits.
bool is_close(const at::Tensor& got, const at::Tensor& want, double slack = 0) {
  if (got.sizes() != want.sizes()) return false;
  if (want.is_meta() || want.numel() == 0) return true;
  if (!has_rounding(want)) return got.equal(want);
  const size_t bytes = c10::elementSize(c10::toRealValueType(want.scalar_type()));
  const double tolerance = bytes == sizeof(double) ? 1e-7 : (bytes == sizeof(float) ? 1e-4 : 2e-2);
  const auto scale = magnitudes_of(want).max().item<double>();
  return widened(got).allclose(widened(want), tolerance, (tolerance * scale) + slack, /*equal_nan=*/true);
}

/// The terms of a sum may cancel, and leave nothing but their rounding errors.
double cancellation_in(const runtime::Tensors& operands, const at::Tensor& result) {
  constexpr double kRoundings = 8;
  double slack = 0;
  for (const at::Tensor& operand : operands) {
    if (!operand.defined() || operand.is_meta() || !has_rounding(operand) || operand.numel() <= result.numel())
      continue;
    const bool is_double = c10::toRealValueType(operand.scalar_type()) == c10::kDouble;
    const double epsilon = is_double ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
    slack += kRoundings * epsilon * magnitudes_of(operand).norm().item<double>();
  }
  return slack;
}

std::string origin_of(const graph::Node& node) {
  const graph::Source& source = *node.source;
  return source.location.empty() ? source.op : c10::str(source.op, " at ", source.location);
}

/// `graph` with no writes, and with the results of its calls as outputs.
graph::Graph with_calls_exposed(graph::Graph graph) {
  graph.outputs.clear();
  graph.writes.clear();
  for (const graph::Node& node : graph.nodes()) {
    if (!node.call) continue;
    std::ranges::copy_if(node.results, std::back_inserter(graph.outputs),
                         [](graph::ValueId result) { return result != graph::kNone; });
  }
  return graph;
}

/// Made before the program runs, to keep what that overwrites.
class Verification {
 public:
  Verification(const std::string& name, const graph::Graph& graph, std::span<const at::Tensor> inputs,
               std::span<const int64_t> free)
      : name_(name),
        graph_(graph),
        inputs_(inputs),
        free_(free),
        before_(inputs.begin(), inputs.end()),
        start_(driver::checkpoint_for(graph)) {
    for (const graph::Write& write : graph.writes) {
      at::Tensor& input = before_[std::ranges::find(graph.inputs(), write.input) - graph.inputs().begin()];
      input = runtime::copy_as(input, runtime::Geometry::of(input));
    }
  }

  void check(const runtime::Tensors& outputs) const {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    const auto restore = c10::make_scope_exit([after = driver::checkpoint_for(graph_)] { after.restore(); });
    const std::optional<driver::Evaluation> want = evaluate({});
    if (want && first_difference(outputs, *want) == nullptr) return;
    if (const graph::Node* node = first_difference(outputs, check_each_operator())) {
      report(origin_of(*node) + ", though only when operators are fused");
    }
  }

 private:
  /// Nothing if it misses or raises.
  std::optional<driver::Evaluation> evaluate(driver::Inspector inspect) const {
    start_.restore();
    runtime::Words free(free_.begin(), free_.end());
    try {
      return driver::evaluate(graph_, before_, free, inspect);
    } catch (const c10::Error&) {
      return std::nullopt;
    }
  }

  /// The earliest node that gives an output or a write other than `want` has, or null.
  const graph::Node* first_difference(const runtime::Tensors& outputs, const driver::Evaluation& want) const {
    std::vector<int> positions;
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      if (!is_close(outputs[i], want.outputs[i])) positions.push_back(graph_.position(graph_.outputs[i]));
    }
    for (size_t i = 0; i < graph_.writes.size(); ++i) {
      const auto& [input, values] = want.writes[i];
      if (!is_close(inputs_[input], values)) positions.push_back(graph_.position(graph_.writes[i].value));
    }
    return positions.empty() ? nullptr : &graph_.nodes()[std::ranges::min(positions)];
  }

  /// Gives what the graph comes to with the compiled results of its calls.
  driver::Evaluation check_each_operator() const {
    start_.restore();
    runtime::Tensors compiled;
    runtime::Words free(free_.begin(), free_.end());
    if (driver::compile(with_calls_exposed(graph_), free)->run(before_, free, compiled) != runtime::Outcome::Done) {
      report("that it answers where ATen raises or takes another path");
    }
    size_t nodes_done = 0;
    const at::Tensor* next = compiled.begin();
    std::optional<driver::Evaluation> evaluation =
        evaluate([&](const graph::Node& node, const runtime::Tensors& operands, runtime::Tensors& results) {
          ++nodes_done;
          for (at::Tensor& result : results) {
            if (!node.call || !result.defined()) continue;
            const bool is_uninitialised = node.source->op.find("empty") != std::string::npos;
            if (!is_uninitialised && !is_close(*next, result, cancellation_in(operands, result)))
              report(origin_of(node));
            result = *next++;
          }
        });
    if (!evaluation) report(origin_of(graph_.nodes()[nodes_done]) + ", where ATen raises or takes another path");
    return std::move(*evaluation);
  }

  [[noreturn]] void report(const std::string& where) const {
    throw Error(c10::str("fusee: once compiled, ", name_, " first differs from ATen in ", where,
                         ". This is a bug in fusee; FUSEE_DEBUG=passes shows the graph after each pass."));
  }

  const std::string& name_;
  const graph::Graph& graph_;
  std::span<const at::Tensor> inputs_;
  /// The program has filled in the data by the time that they are read.
  std::span<const int64_t> free_;
  std::vector<at::Tensor> before_;
  runtime::Rollback start_;
};

}  // namespace

runtime::Outcome run_verified(const std::string& name, const graph::Graph& graph, const runtime::Program& program,
                              std::span<const at::Tensor> inputs, std::span<int64_t> free, runtime::Tensors& outputs) {
  const Verification verification(name, graph, inputs, free);
  const runtime::Outcome outcome = program.run(inputs, free, outputs);
  if (outcome == runtime::Outcome::Done) verification.check(outputs);
  return outcome;
}

}  // namespace fusee::api
