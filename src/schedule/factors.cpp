#include "schedule/factors.h"

#include <algorithm>
#include <numeric>

#include "schedule/stage.h"
#include "sym/algebra.h"

namespace fusee::schedule {
namespace {

using graph::Graph;
using graph::Kind;
using graph::Node;
using graph::ValueId;
using loops::Ref;

/// In vector instructions: enough for a zero point and a scale in a half type.
constexpr double kMaxDecodingCost = 12;
/// With fewer codes to each scale, the scales would be most of what is read.
constexpr int64_t kMinCodesPerScale = 8;
/// An address may double in length with each remap that it is followed through.
constexpr int kMaxRemaps = 4;
/// Views and copies cost nothing to decode, so this is what keeps the search short on a chain of them.
constexpr int kMaxDecodingSteps = 32;

struct Located {
  ValueId source;
  /// Over the axes of the factor.
  sym::Expr address;
};

/// The value in whose memory a factor lies: itself, unless it is a view or a remap.
Located locate_factor(const Storage& storage, const Node& product, int operand) {
  const Graph& graph = storage.graph();
  ValueId value = product.inputs[operand];
  sym::Exprs at = graph::axes(graph.type(value).sizes);
  sym::Expr address = sym::dot(at, graph.type(value).strides);
  for (int remaps = 0; !storage.is_stored(value); ++remaps) {
    const Node& node = *graph.definition(value);
    if (node.kind == Kind::View) return {node.inputs[0], node.offset + address};
    if (node.kind != Kind::Remap || node.inputs.size() > 1 || remaps == kMaxRemaps) break;
    sym::Exprs mapped = node.map;
    for (sym::Expr& coordinate : mapped) coordinate = coordinate.substitute(at);
    const sym::Expr deeper = sym::dot(mapped, graph.type(node.inputs[0]).strides);
    // The left operand is read an element at a time, so anything will do. The right one needs straight rows, unless it
    // is a literal, which has been laid out for the kernel.
    const int64_t step = deeper.stride(graph.type(product.result()).rank() - 1).value_or(0);
    const bool has_rows = is_affine(deeper) || (step > 0 && step <= loops::kMaxShuffledStride);
    const Node* source = graph.definition(node.inputs[0]);
    if (operand == 1 && !has_rows && (source == nullptr || source->kind != Kind::Literal)) break;
    value = node.inputs[0];
    at = std::move(mapped);
    address = deeper;
  }
  return {value, address};
}

/// How many different elements a value has, at most.
int64_t distinct_elements(const Graph& graph, ValueId value, int steps_left = kMaxDecodingSteps) {
  const Node* node = graph.definition(value);
  const int64_t own = graph.type(value).numel().estimate();
  const bool only_moves = node != nullptr && node->inputs.size() == 1 &&
                          (node->kind == Kind::View || node->kind == Kind::Remap ||
                           (node->kind == Kind::Elementwise && node->op == scalar::Op::Cast));
  return only_moves && steps_left > 0 ? std::min(own, distinct_elements(graph, node->inputs[0], steps_left - 1)) : own;
}

/// The operand that a step of decoding works on, if the node can be such a step. All its others are small.
ValueId decoded_operand(const Graph& graph, const Node& node) {
  const bool is_straight =
      node.kind == Kind::Remap && node.inputs.size() == 1 && std::ranges::all_of(node.map, sym::is_affine);
  if (node.kind == Kind::View || is_straight) return node.inputs[0];
  if (node.kind != Kind::Elementwise) return graph::kNone;
  const auto size = [&](ValueId input) { return distinct_elements(graph, input); };
  const ValueId main = std::ranges::max(node.inputs, {}, size);
  const auto is_large = [&](ValueId input) { return size(input) * kMinCodesPerScale > size(main); };
  return std::ranges::count_if(node.inputs, is_large) == 1 ? main : graph::kNone;
}

/// What `factor` is best decoded from: the furthest of its narrower forms, or the input that that is made of.
ValueId find_codes(const Storage& storage, ValueId factor) {
  const Graph& graph = storage.graph();
  const auto width = [&](ValueId value) { return c10::elementSize(graph.type(value).dtype); };
  ValueId codes = factor;
  double cost = 0;
  ValueId value = factor;
  for (int step = 0; step < kMaxDecodingSteps && !storage.is_stored(value); ++step) {
    const Node& node = *graph.definition(value);
    if (node.kind == Kind::Elementwise) cost += info(node.op).cost;
    value = decoded_operand(graph, node);
    if (value == graph::kNone || !graph.type(value).is_native() || cost > kMaxDecodingCost) break;
    const Node* source = graph.definition(value);
    if (source != nullptr && source->kind == Kind::View) continue;
    if (width(value) < width(factor) || (source == nullptr && codes != factor)) codes = value;
  }
  return codes;
}

/// What is loaded for one element of a value, over its axes.
std::vector<Access> loads_for(const Storage& storage, ValueId value) {
  loops::Builder builder;
  sym::Exprs at;
  for (const sym::Expr& size : storage.graph().type(value).sizes) at.push_back(builder.open({.extent = size}));
  const int anywhere = builder.add_buffer({.written = true});
  std::vector<Access> loads;
  Inliner(storage, builder, [&](ValueId source, scalar::DType dtype, const sym::Expr& address, Ref mask) {
    loads.push_back({.buffer = storage.buffer(source), .dtype = dtype, .address = address});
    return builder.load(anywhere, dtype, address, mask);
  }).element(value, at);
  return loads;
}

void add_decoder(const Storage& storage, const Node& product, kernels::Matmul& matmul) {
  const ValueId factor = product.inputs[1];
  const std::vector<Access> loads = loads_for(storage, factor);
  const Access codes = std::ranges::max(
      loads, {}, [&](const Access& load) { return storage.graph().type(load.buffer).numel().estimate(); });
  matmul.b = {codes.buffer, codes.address};
  matmul.decoder = {.dtype = codes.dtype};
  for (const Access& load : loads) {
    for (const int64_t period : kernels::periods_of(load.address, storage.graph().type(factor).rank() - 2))
      matmul.decoder->group = std::gcd(matmul.decoder->group, period);
  }
  matmul.decoder->element = [&storage, factor](loops::Builder& builder, const sym::Exprs& at) {
    return Inliner(storage, builder).element(factor, at);
  };
}

}  // namespace

ValueId factor_source(const Storage& storage, const Node& product, int operand) {
  const ValueId source = locate_factor(storage, product, operand).source;
  return operand == 0 ? source : find_codes(storage, source);
}

kernels::Matmul describe_matmul(const Storage& storage, const Node& product) {
  const graph::Type& result = storage.graph().type(product.result());
  const Located a = locate_factor(storage, product, 0);
  const Located b = locate_factor(storage, product, 1);
  kernels::Matmul matmul{.dtype = graph::native_dtype(result.dtype).value(),
                         .sizes = result.sizes,
                         .depth = storage.graph().type(product.inputs[0]).sizes.back(),
                         .a = {storage.buffer(a.source), a.address},
                         .b = {storage.buffer(b.source), b.address}};
  if (!storage.is_stored(b.source)) add_decoder(storage, product, matmul);
  return matmul;
}

}  // namespace fusee::schedule
