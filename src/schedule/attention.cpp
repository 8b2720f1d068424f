#include "schedule/attention.h"

#include <c10/util/hash.h>

#include <algorithm>
#include <bit>
#include <map>
#include <ranges>

#include "graph/attention.h"
#include "graph/layout.h"
#include "kernels/attention_gradient.h"
#include "schedule/inliner.h"
#include "sym/scope.h"

namespace fusee::schedule {
namespace {

using enum graph::AttentionInput;
using graph::Kind;
using graph::Node;
using graph::Type;
using graph::ValueId;
using loops::Ref;

/// An address may double in length with each step that it is followed back.
constexpr int kMaxStepsBehind = 8;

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
  for (int steps = 0; !storage.is_stored(found.source);) {
    const Node& node = *graph.definition(found.source);
    if (node.kind == Kind::View) {
      found.source = node.inputs[0];
      found.address = node.offset + found.address;
      if (!storage.is_stored(found.source)) at = coordinates_of(found.address, graph.type(found.source));
      continue;
    }
    if (++steps > kMaxStepsBehind) break;
    const bool scales =
        index != kValues && !is_gradient(attention) && found.dtype == type.dtype && is_scaling(graph, node);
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

int kind_of_part(const Node& node) { return is_gradient(node) ? node.dims[0] : int{node.op == scalar::Op::Log}; }

/// The parts of each attention. Nodes that give the same part differ only in their strides, and the n-th of each kind
/// go together.
std::vector<std::vector<ValueId>> group_parts(const graph::Graph& graph) {
  using Key = std::tuple<std::vector<ValueId>, sym::Exprs, int64_t>;
  struct Alike {
    std::map<int, size_t> counts_by_kind;
    std::vector<size_t> groups;
  };
  std::unordered_map<Key, Alike, c10::hash<Key>> seen;
  std::vector<std::vector<ValueId>> groups;
  for (const Node& node : graph.nodes()) {
    if (node.kind != Kind::Attention) continue;
    Alike& alike = seen[{node.inputs, node.map, std::bit_cast<int64_t>(node.constant.toDouble())}];
    const size_t n = alike.counts_by_kind[kind_of_part(node)]++;
    if (n == alike.groups.size()) {
      alike.groups.push_back(groups.size());
      groups.emplace_back();
    }
    groups[alike.groups[n]].push_back(node.result());
  }
  return groups;
}

int64_t pinned(const graph::Graph& graph, const sym::Expr& size) {
  return size.is_constant() ? size.value() : graph.scope->pin(size);
}

/// Describes the operands of a node to one kernel, and must outlive the descriptions.
class AttentionOperands {
 public:
  AttentionOperands(const Storage& storage, const Node& node)
      : storage_(storage), graph_(storage.graph()), node_(node) {}

  kernels::Attention attention() {
    const Type& q = type(kQueries);
    return {.dtype = graph::native_dtype(q.dtype).value(),
            .batch = {q.sizes.begin(), q.sizes.end() - 2},
            .queries = q.sizes.end()[-2],
            .keys = type(kKeys).sizes.end()[-2],
            .depth = pinned(graph_, q.sizes.back()),
            .width = pinned(graph_, type(kValues).sizes.back()),
            .q = input(kQueries),
            .k = input(kKeys),
            .v = input(kValues),
            .last_key = node_.map[0],
            .sequences = sequences(),
            .score = std::bind_front(&AttentionOperands::score, this)};
  }

  kernels::AttentionGradients gradients(std::span<const ValueId> parts) {
    kernels::AttentionGradients gradients{.group = group(),
                                          .gradient = input(kGradient),
                                          .log_sum = reader(node_.inputs[kLogSum]),
                                          .delta = reader(node_.inputs[kDelta]),
                                          .slope = std::bind_front(&AttentionOperands::slope, this)};
    for (const ValueId part : parts) {
      const int of = graph_.definition(part)->dims[0];
      kernels::Operand operand = output(part);
      operand.address = for_each_head(of, operand.address);
      (of == kQueries ? gradients.dq : of == kKeys ? gradients.dk : gradients.dv) = std::move(operand);
    }
    return gradients;
  }

  kernels::AttentionResults results(std::span<const ValueId> parts) const {
    kernels::AttentionResults results{.masked_weight = node_.constant.toDouble()};
    for (const ValueId part : parts) {
      if (graph_.definition(part)->op == scalar::Op::Log) {
        results.log_sum = output(part);
        continue;
      }
      results.result = [to = output(part)](loops::Builder& builder, const sym::Exprs& at, Ref element) {
        builder.store(builder.add_buffer({.written = true, .tag = to.buffer}), to.address.substitute(at), element);
      };
    }
    return results;
  }

 private:
  const Type& type(int index) const { return graph_.type(node_.inputs[index]); }

  int64_t group() const {
    const int head = type(kQueries).rank() - 3;
    if (head < 0 || type(kQueries).sizes[head] == type(kKeys).sizes[head]) return 1;
    return pinned(graph_, sym::floor_div(type(kQueries).sizes[head], type(kKeys).sizes[head]));
  }

  /// An address within something like input `index`, over the heads of the queries.
  sym::Expr for_each_head(int index, const sym::Expr& address) const {
    if ((index != kKeys && index != kValues) || group() == 1) return address;
    const int head = type(kQueries).rank() - 3;
    const sym::Expr shared = sym::floor_div(sym::Expr::index(head, type(kQueries).sizes[head]), group());
    return address.substitute([&](int id) { return id == head ? std::optional(shared) : std::nullopt; });
  }

  kernels::Attention::Input input(int index) const {
    const AttentionOperand found = locate_operand(storage_, node_, index);
    return {{storage_.buffer(found.source), for_each_head(index, found.address)},
            graph::native_dtype(found.dtype).value()};
  }

  kernels::Operand output(ValueId part) const {
    const Type& stored = graph_.type(part);
    return {storage_.buffer(part), sym::dot(graph::axes(stored.sizes), stored.strides)};
  }

  Ref element(ValueId value, loops::Builder& builder, const sym::Exprs& at) {
    return Inliner(storage_, builder).broadcast(value, at);
  }

  kernels::Attention::Reader reader(ValueId value) { return std::bind_front(&AttentionOperands::element, this, value); }

  std::optional<kernels::Attention::Sequences> sequences() {
    const std::span<const ValueId> offsets = offsets_of(node_);
    if (offsets.empty()) return std::nullopt;
    return {{graph_.type(offsets[0]).numel() - 1, reader(offsets[0]), reader(offsets[1])}};
  }

  Ref score(loops::Builder& builder, const sym::Exprs& at, Ref product) {
    const auto operand = [&](int index) { return element(node_.inputs[index], builder, at); };
    const scalar::DType dtype = builder.dtype(product);
    Ref scale = operand(kScale);
    for (const int index : {kQueries, kKeys}) {
      for (const ValueId factor : locate_operand(storage_, node_, index).factors)
        scale = builder.compute(scalar::Op::Mul, dtype, {scale, element(factor, builder, {})});
    }
    const Ref kept = builder.compute(scalar::Op::Fma, dtype, {product, scale, operand(kBias)});
    return builder.compute(scalar::Op::Select, dtype, {operand(kKeep), kept, operand(kFill)});
  }

  Ref slope(loops::Builder& builder, const sym::Exprs& at) {
    const Ref scale = element(node_.inputs[kScale], builder, at);
    const scalar::DType dtype = builder.dtype(scale);
    return builder.compute(scalar::Op::Select, dtype,
                           {element(node_.inputs[kKeep], builder, at), scale, builder.real(dtype, 0)});
  }

  const Storage& storage_;
  const graph::Graph& graph_;
  const Node& node_;
};

KernelStep forward_kernel(const Storage& storage, const Node& node, const kernels::AttentionResults& results,
                          kernels::Catalogue& catalogue) {
  AttentionOperands operands(storage, node);
  const kernels::Attention attention = operands.attention();
  return {catalogue.build(attention, results), kernels::cost(attention, catalogue.target()),
          score_count(storage.graph(), node)};
}

}  // namespace

std::vector<ValueId> attention_sources(const Storage& storage, const Node& node) {
  std::vector<ValueId> sources;
  for (const int index : {kQueries, kKeys, kValues}) sources.push_back(locate_operand(storage, node, index).source);
  if (is_gradient(node)) sources.push_back(locate_operand(storage, node, kGradient).source);
  return sources;
}

std::span<const ValueId> score_operands(const Node& node) {
  return std::span(node.inputs).subspan(kScale, kFill + 1 - kScale);
}

sym::Expr score_count(const graph::Graph& graph, const Node& node) {
  sym::Exprs sizes = graph.type(node.inputs[kQueries]).sizes;
  sizes.back() = graph.type(node.inputs[kKeys]).sizes.end()[-2];
  return sym::product(sizes);
}

JointParts joint_parts(const graph::Graph& graph) {
  JointParts joint;
  for (const std::vector<ValueId>& parts : group_parts(graph)) {
    const Node& first = *graph.definition(parts.front());
    if (parts.size() == 1 && first.op != scalar::Op::Log && !is_gradient(first)) continue;
    for (const ValueId part : parts) joint[part] = parts;
  }
  return joint;
}

KernelStep joint_kernel(const Storage& storage, std::span<const ValueId> parts, kernels::Catalogue& catalogue) {
  const Node& node = *storage.graph().definition(parts.front());
  AttentionOperands operands(storage, node);
  if (!is_gradient(node)) return forward_kernel(storage, node, operands.results(parts), catalogue);
  const kernels::Attention attention = operands.attention();
  return {kernels::build(attention, operands.gradients(parts), catalogue.target()),
          kernels::gradient_cost(attention, catalogue.target()), score_count(storage.graph(), node)};
}

KernelStep attention_kernel(const Storage& storage, const Node& node,
                            const decltype(kernels::Matmul::epilogue)& epilogue, kernels::Catalogue& catalogue) {
  return forward_kernel(storage, node, {.result = epilogue, .masked_weight = node.constant.toDouble()}, catalogue);
}

}  // namespace fusee::schedule
