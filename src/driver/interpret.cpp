#include "driver/interpret.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/zeros.h>
#include <c10/util/ScopeExit.h>
#include <fusee/error.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "driver/operator_call.h"
#include "runtime/geometry.h"
#include "sym/scope.h"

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

/// Memory within a tensor. The offset counts from its first element, in elements of the window.
struct Window {
  runtime::Shape shape;
  runtime::Amount offset;

  at::Tensor on(const at::Tensor& base, runtime::Registers registers) const {
    runtime::Geometry geometry{shape.at(registers), offset.at(registers)};
    geometry.offset += base.storage_offset() * base.element_size() / geometry.itemsize();
    return runtime::alias(base, geometry);
  }
};

/// A node, with its sizes and numbers given to the calculator.
struct Task {
  std::optional<runtime::OperatorCall> call;
  /// Of a node that is no call.
  runtime::Shape result;
  /// What a View reads, or an Update writes.
  Window window;
};

Task task_of(const graph::Graph& graph, const graph::Node& node, sym::CalculatorBuilder& calculator) {
  Task task;
  if (node.call) {
    task.call = make_operator_call(graph, node, calculator);
    return task;
  }
  graph::Type type = graph.type(node.result());
  task.result = shape_of(type, calculator);
  if (node.kind == graph::Kind::Update) {
    type = graph.type(node.inputs[1]);
    type.strides = node.map;
  }
  task.window = {shape_of(type, calculator), {node.offset, calculator}};
  return task;
}

/// One evaluation.
class Interpreter {
 public:
  Interpreter(const graph::Graph& graph, std::span<const at::Tensor> inputs, std::span<int64_t> free)
      : graph_(graph), free_(free), values_(graph.value_count()) {
    sym::CalculatorBuilder builder(graph.scope.get(), sym::CalculatorBuilder::Checks::Rest);
    for (const graph::Node& node : graph.nodes()) tasks_.push_back(task_of(graph, node, builder));
    for (const graph::ValueId output : graph.outputs) output_shapes_.push_back(shape_of(graph.type(output), builder));
    calculator_ = std::move(builder).finish();
    registers_.resize(calculator_.size());
    for (size_t i = 0; i < graph.inputs().size(); ++i) values_[graph.inputs()[i]] = inputs[i];
  }

  /// Runs the nodes before position `end`. False on a miss.
  bool run(size_t end, Inspector inspect) {
    if (!calculate_through(0)) return false;
    const std::vector<size_t> last = last_readers(graph_);
    for (size_t position = 0; position < end; ++position) {
      const graph::Node& node = graph_.nodes()[position];
      if (!execute(node, tasks_[position], inspect)) return false;
      for (const graph::ValueId input : node.inputs) {
        if (input != graph::kNone && last[input] == position) values_[input].reset();
      }
    }
    return true;
  }

  /// Once all nodes have run.
  Evaluation result() const {
    Evaluation evaluation;
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      evaluation.outputs.push_back(runtime::copy_as(values_[graph_.outputs[i]], output_shapes_[i].at(registers_)));
    }
    for (const graph::Write& write : graph_.writes) {
      const auto input = std::ranges::find(graph_.inputs(), write.input) - graph_.inputs().begin();
      evaluation.writes.push_back({static_cast<size_t>(input), values_[write.value]});
    }
    return evaluation;
  }

 private:
  bool calculate_through(int stage) {
    while (next_stage_ <= stage) {
      if (calculator_.run(next_stage_++, free_, registers_) != sym::Fit::Holds) return false;
    }
    return true;
  }

  bool execute(const graph::Node& node, const Task& task, Inspector inspect) {
    runtime::Tensors operands;
    for (const graph::ValueId input : node.inputs) {
      operands.push_back(input == graph::kNone ? at::Tensor() : values_[input]);
    }
    runtime::Tensors results;
    if (!task.call) {
      results.push_back(value_of(node, task, operands));
    } else if (!invoke(*task.call, node.call->bindings, operands, results)) {
      return false;
    }
    if (inspect) inspect(node, operands, results);
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.results[i] != graph::kNone) values_[node.results[i]] = std::move(results[i]);
    }
    return true;
  }

  bool invoke(const runtime::OperatorCall& call, std::span<const graph::Binding> bindings,
              const runtime::Tensors& operands, runtime::Tensors& results) {
    if (!call.run({operands.data(), operands.size()}, registers_, free_, results)) return false;
    return (bindings.empty() || calculate_through(stage_after(bindings.back()))) && call.conform(registers_, results);
  }

  int stage_after(const graph::Binding& binding) const {
    using Limits = std::numeric_limits<int64_t>;
    return graph_.scope->stage_of(sym::Expr::parameter(binding.parameter, {Limits::min(), Limits::max()}));
  }

  at::Tensor value_of(const graph::Node& node, const Task& task, const runtime::Tensors& operands) const {
    const runtime::Layout layout = task.result.at(registers_);
    switch (node.kind) {
      case graph::Kind::Literal: return node.constant.toTensor();
      case graph::Kind::View: return task.window.on(operands[0], registers_);
      case graph::Kind::Update: {
        at::Tensor result = runtime::copy_as(operands[0], layout);
        task.window.on(result, registers_).copy_(operands[1]);
        return result;
      }
      case graph::Kind::Constant:
        return runtime::copy_as(at::zeros(layout.sizes, layout.dtype).fill_(node.constant.toScalar()), layout);
      case graph::Kind::Elementwise:
        if (node.op == scalar::Op::Cast) return runtime::copy_as(operands[0], layout);
        [[fallthrough]];
      default: throw Error("fusee: only a graph that has not been lowered can run on ATen.");
    }
  }

  at::AutoDispatchBelowADInplaceOrView below_autograd_;
  const graph::Graph& graph_;
  std::span<int64_t> free_;
  std::vector<at::Tensor> values_;
  std::vector<Task> tasks_;
  std::vector<runtime::Shape> output_shapes_;
  sym::Calculator calculator_;
  std::vector<int64_t> registers_;
  int next_stage_ = 0;
};

}  // namespace

runtime::Rollback checkpoint_for(const graph::Graph& graph) {
  runtime::Rollback rollback;
  rollback.save(at::detail::getDefaultCPUGenerator());
  for (const graph::Node& node : graph.nodes()) {
    if (!node.call) continue;
    for (const graph::Argument& argument : node.call->arguments) {
      const c10::IValue& constant = argument.constant;
      if (constant.isGenerator() && constant.toGenerator().defined()) rollback.save(constant.toGenerator());
    }
  }
  return rollback;
}

std::optional<Evaluation> evaluate(const graph::Graph& graph, std::span<const at::Tensor> inputs,
                                   std::span<int64_t> free, Inspector inspect) {
  Interpreter interpreter(graph, inputs, free);
  return interpreter.run(graph.nodes().size(), inspect) ? std::optional(interpreter.result()) : std::nullopt;
}

bool find_data(const graph::Graph& graph, std::span<const at::Tensor> inputs, std::span<int64_t> free) {
  const auto binds = [](const graph::Node& node) { return node.call && !node.call->bindings.empty(); };
  const auto last = std::find_if(graph.nodes().rbegin(), graph.nodes().rend(), binds);
  const auto restore = c10::make_scope_exit([before = checkpoint_for(graph)] { before.restore(); });
  return Interpreter(graph, inputs, free).run(graph.nodes().rend() - last, {});
}

bool interpret(const graph::Graph& graph, std::span<const at::Tensor> inputs, std::span<int64_t> free,
               runtime::Tensors& outputs) {
  const std::optional<Evaluation> evaluation = evaluate(graph, inputs, free);
  if (!evaluation) return false;
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  for (const auto& [input, values] : evaluation->writes) inputs[input].copy_(values);
  outputs.append(evaluation->outputs);
  return true;
}

}  // namespace fusee::driver
