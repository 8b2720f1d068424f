#include "driver/interpret.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/zeros.h>
#include <fusee/error.h>

#include <algorithm>
#include <vector>

#include "driver/operator_call.h"
#include "runtime/geometry.h"

namespace fusee::driver {
namespace {

/// For each value, the position of the last node that reads it; past the end for those that leave the graph.
std::vector<size_t> last_readers(const graph::Graph& graph) {
  std::vector<size_t> last(graph.value_count());
  for (size_t position = 0; position < graph.nodes().size(); ++position) {
    for (const graph::ValueId input : graph.nodes()[position].inputs) {
      if (input != graph::kNone) last[input] = position;
    }
  }
  for (const graph::ValueId output : graph.outputs) last[output] = graph.nodes().size();
  for (const graph::Write& write : graph.writes) last[write.value] = graph.nodes().size();
  return last;
}

/// The memory of `base` from `offset` on, which counts elements of `layout`.
at::Tensor memory_of(const at::Tensor& base, const runtime::Layout& layout, const sym::Expr& offset) {
  runtime::Geometry geometry{layout, offset.value()};
  geometry.offset += base.storage_offset() * base.element_size() / geometry.itemsize();
  return runtime::alias(base, geometry);
}

at::Tensor updated(const graph::Graph& graph, const graph::Node& node, const runtime::Tensors& operands) {
  at::Tensor result = runtime::copy_as(operands[0], layout_of(graph.type(node.result())));
  graph::Type part = graph.type(node.inputs[1]);
  part.strides = node.map;
  memory_of(result, layout_of(part), node.offset).copy_(operands[1]);
  return result;
}

at::Tensor value_of(const graph::Graph& graph, const graph::Node& node, const runtime::Tensors& operands) {
  const runtime::Layout layout = layout_of(graph.type(node.result()));
  switch (node.kind) {
    case graph::Kind::Literal: return node.constant.toTensor();
    case graph::Kind::View: return memory_of(operands[0], layout, node.offset);
    case graph::Kind::Update: return updated(graph, node, operands);
    case graph::Kind::Constant:
      return runtime::copy_as(at::zeros(layout.sizes, layout.dtype).fill_(node.constant.toScalar()), layout);
    default: throw Error("fusee: only a graph that has not been lowered can run on ATen.");
  }
}

/// Runs one node on `values`, which are indexed by their ids. False on a miss.
bool execute(const graph::Graph& graph, const graph::Node& node, std::vector<at::Tensor>& values, Inspector inspect) {
  runtime::Tensors operands;
  for (const graph::ValueId input : node.inputs)
    operands.push_back(input == graph::kNone ? at::Tensor() : values[input]);
  runtime::Tensors results;
  if (node.kind != graph::Kind::Call) {
    results.push_back(value_of(graph, node, operands));
  } else if (!make_operator_call(graph, node).run({operands.data(), operands.size()}, results)) {
    return false;
  }
  if (inspect) inspect(node, operands, results);
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.results[i] != graph::kNone) values[node.results[i]] = std::move(results[i]);
  }
  return true;
}

}  // namespace

std::optional<Evaluation> evaluate(const graph::Graph& graph, std::span<const at::Tensor> inputs, Inspector inspect) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  std::vector<at::Tensor> values(graph.value_count());
  for (size_t i = 0; i < graph.inputs().size(); ++i) values[graph.inputs()[i]] = inputs[i];

  const std::vector<size_t> last = last_readers(graph);
  for (size_t position = 0; position < graph.nodes().size(); ++position) {
    const graph::Node& node = graph.nodes()[position];
    if (!execute(graph, node, values, inspect)) return std::nullopt;
    for (const graph::ValueId input : node.inputs) {
      if (input != graph::kNone && last[input] == position) values[input].reset();
    }
  }

  Evaluation evaluation;
  for (const graph::ValueId output : graph.outputs) {
    evaluation.outputs.push_back(runtime::copy_as(values[output], layout_of(graph.type(output))));
  }
  for (const graph::Write& write : graph.writes) {
    const auto input = std::ranges::find(graph.inputs(), write.input) - graph.inputs().begin();
    evaluation.writes.push_back({static_cast<size_t>(input), values[write.value]});
  }
  return evaluation;
}

bool interpret(const graph::Graph& graph, std::span<const at::Tensor> inputs, runtime::Tensors& outputs) {
  const std::optional<Evaluation> evaluation = evaluate(graph, inputs);
  if (!evaluation) return false;
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  for (const auto& [input, values] : evaluation->writes) inputs[input].copy_(values);
  outputs.append(evaluation->outputs);
  return true;
}

}  // namespace fusee::driver
