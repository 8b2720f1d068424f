#include "schedule/attention.h"

#include <unordered_map>

#include "graph/layout.h"
#include "schedule/inliner.h"
#include "sym/scope.h"

namespace fusee::schedule {
namespace {

using graph::Kind;
using graph::Node;
using graph::Type;
using graph::ValueId;
using loops::Ref;

enum AttentionInput : uint8_t { kQueries, kKeys, kValues, kScale, kBias, kKeep, kFill };

/// Whether the node only copies its input, or widens it.
bool keeps_elements(const graph::Graph& graph, const Node& node) {
  if (node.kind != Kind::Elementwise || node.op != scalar::Op::Cast) return false;
  const Type& from = graph.type(node.inputs[0]);
  const Type& to = graph.type(node.result());
  const bool widens = c10::isReducedFloatingType(from.dtype) && to.dtype == c10::kFloat;
  return from.is_native() && from.sizes == to.sizes && (from.dtype == to.dtype || widens);
}

/// Whether the node multiplies its first input by a number.
bool is_scaling(const graph::Graph& graph, const Node& node) {
  if (node.kind != Kind::Elementwise || node.op != scalar::Op::Mul) return false;
  const Node* factor = graph.definition(node.inputs[1]);
  return factor != nullptr && (factor->kind == Kind::Constant || factor->kind == Kind::Number) &&
         graph.type(node.inputs[1]).rank() == 0;
}

struct AttentionOperand {
  ValueId source;
  sym::Expr address;
  c10::ScalarType dtype;
  /// Of q or k. The scores are multiplied by them instead.
  std::vector<ValueId> factors;
};

/// Looks through views, remaps, copies and scalings, for as long as the kernel can read what lies behind them as fast.
AttentionOperand locate_operand(const Storage& storage, const Node& attention, int index) {
  const graph::Graph& graph = storage.graph();
  const Type& type = graph.type(attention.inputs[index]);
  const int row = type.rank() - 2;
  const auto has_runs = [&](const sym::Expr& address) {
    return address.stride(row + 1) == 1 || (index == kKeys && address.stride(row) == 1);
  };
  sym::Exprs at = graph::axes(type.sizes);
  AttentionOperand found{attention.inputs[index], sym::dot(at, type.strides), type.dtype, {}};
  while (!storage.is_stored(found.source)) {
    const Node& node = *graph.definition(found.source);
    if (node.kind == Kind::View) {
      found.source = node.inputs[0];
      found.address = node.offset + found.address;
      if (!storage.is_stored(found.source)) at = coordinates_of(found.address, graph.type(found.source));
      continue;
    }
    const bool scales = index != kValues && found.dtype == type.dtype && is_scaling(graph, node);
    if (node.kind == Kind::Remap && node.inputs.size() == 1) {
      sym::Exprs mapped = node.map;
      for (sym::Expr& coordinate : mapped) coordinate = coordinate.substitute(at);
      at = std::move(mapped);
    } else if (!scales && !keeps_elements(graph, node)) {
      break;
    }
    const Type& behind = graph.type(node.inputs[0]);
    const sym::Expr address = sym::dot(at, behind.strides);
    if (!address.slope(row) || !address.slope(row + 1) || (has_runs(found.address) && !has_runs(address))) break;
    if (scales) found.factors.push_back(node.inputs[1]);
    found = {node.inputs[0], address, behind.dtype, std::move(found.factors)};
  }
  return found;
}

Ref score_at(const Storage& storage, const Node& node, loops::Builder& builder, const sym::Exprs& at, Ref product) {
  std::unordered_map<ValueId, int> buffers;
  Inliner inliner(storage, builder, [&](ValueId value, scalar::DType dtype, const sym::Expr& address, Ref mask) {
    const auto [entry, is_new] = buffers.try_emplace(storage.buffer(value));
    if (is_new) entry->second = builder.add_buffer({.tag = entry->first});
    return builder.load(entry->second, dtype, address, mask);
  });
  const auto input = [&](int index) { return inliner.broadcast(node.inputs[index], at); };
  const scalar::DType dtype = builder.dtype(product);
  Ref scale = input(kScale);
  for (const int index : {kQueries, kKeys}) {
    for (const ValueId factor : locate_operand(storage, node, index).factors)
      scale = builder.compute(scalar::Op::Mul, dtype, {scale, inliner.element(factor, {})});
  }
  const Ref score = builder.compute(scalar::Op::Fma, dtype, {product, scale, input(kBias)});
  return builder.compute(scalar::Op::Select, dtype, {input(kKeep), score, input(kFill)});
}

}  // namespace

std::vector<ValueId> attention_sources(const Storage& storage, const Node& node) {
  std::vector<ValueId> sources;
  for (const int index : {kQueries, kKeys, kValues}) sources.push_back(locate_operand(storage, node, index).source);
  return sources;
}

std::span<const ValueId> score_operands(const Node& node) { return std::span(node.inputs).subspan(kScale); }

sym::Expr score_count(const graph::Graph& graph, const Node& node) {
  sym::Exprs sizes = graph.type(node.result()).sizes;
  sizes.back() = graph.type(node.inputs[kKeys]).sizes.end()[-2];
  return sym::product(sizes);
}

KernelStep attention_kernel(const Storage& storage, const Node& node,
                            const decltype(kernels::Attention::epilogue)& epilogue, const loops::Target& target) {
  const graph::Graph& graph = storage.graph();
  const Type& result = graph.type(node.result());
  const auto row_length = [&](int index) {
    const sym::Expr& size = graph.type(node.inputs[index]).sizes.back();
    return size.is_constant() ? size.value() : graph.scope->pin(size);
  };
  const auto input = [&](int index) {
    const AttentionOperand found = locate_operand(storage, node, index);
    return kernels::Attention::Input{{storage.buffer(found.source), found.address},
                                     graph::native_dtype(found.dtype).value()};
  };
  const kernels::Attention attention{
      .dtype = graph::native_dtype(result.dtype).value(),
      .batch = {result.sizes.begin(), result.sizes.end() - 2},
      .queries = result.sizes.end()[-2],
      .keys = graph.type(node.inputs[kKeys]).sizes.end()[-2],
      .depth = row_length(kQueries),
      .width = row_length(kValues),
      .q = input(kQueries),
      .k = input(kKeys),
      .v = input(kValues),
      .last_key = node.map[0],
      .masked_weight = node.constant.toDouble(),
      .gives_log_sum = node.op == scalar::Op::Log,
      .score = [&](loops::Builder& builder, const sym::Exprs& at,
                   Ref product) { return score_at(storage, node, builder, at, product); },
      .epilogue = epilogue};
  return {kernels::build(attention, target, graph.scope.get()), kernels::cost(attention, target),
          score_count(graph, node)};
}

}  // namespace fusee::schedule
