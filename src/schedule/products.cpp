#include "schedule/products.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include "kernels/matmul.h"
#include "schedule/attention.h"
#include "sym/algebra.h"

namespace fusee::schedule {
namespace {

using graph::Kind;
using graph::Node;
using graph::ValueId;
using loops::Ref;

/// The value of each of the stage's loops when it reads element `address` of the product. Nothing unless those loops
/// run through the product's memory as the digits of a number do.
std::optional<sym::Exprs> loops_at(const Stage& stage, ValueId product, const sym::Expr& address) {
  if (std::ranges::count(stage.accesses, product, &Access::buffer) != 1) return std::nullopt;
  const sym::Expr& read = std::ranges::find(stage.accesses, product, &Access::buffer)->address;
  sym::Exprs symbols(stage.axes.size());
  sym::Expr expected;
  sym::Expr stride = 1;
  for (int digit = 0; digit < stage.rank(); ++digit) {
    const auto loops = std::views::iota(0, stage.rank());
    const auto k = std::ranges::find_if(loops, [&](int loop) { return read.slope(loop) == stride; });
    if (k == loops.end()) return std::nullopt;
    const sym::Expr& extent = stage.axes[*k].extent;
    symbols[*k] = sym::floor_div(address, stride);
    if (digit + 1 < stage.rank()) symbols[*k] = sym::mod(symbols[*k], extent);
    expected = expected + sym::Expr::index(*k, extent) * stride;
    stride = stride * extent;
  }
  return read == expected ? std::optional(std::move(symbols)) : std::nullopt;
}

/// Finishes one element of a product.
class Epilogue {
 public:
  Epilogue(const Storage& storage, const Node& product, const Stage* stage, loops::Builder& builder)
      : storage_(storage), product_(product), stage_(stage), builder_(builder) {}

  void run(const sym::Exprs& coordinates, Ref sum) {
    const graph::Graph& graph = storage_.graph();
    const ValueId result = product_.result();
    Inliner inliner(storage_, builder_, [&](ValueId value, scalar::DType dtype, const sym::Expr& address, Ref mask) {
      return value == result ? sum : builder_.load(buffer_of(value, /*written=*/false), dtype, address, mask);
    });
    if (product_.kind == Kind::Matmul && product_.inputs.size() > 2) {
      const Ref addend = inliner.broadcast(product_.inputs[2], coordinates);
      sum = builder_.compute(scalar::Op::Add, builder_.dtype(sum), {sum, addend});
    }
    const graph::Type& type = graph.type(result);
    if (stage_ == nullptr)
      return builder_.store(buffer_of(result, /*written=*/true), sym::dot(coordinates, type.strides), sum);
    // The divisions cancel over the axes, whose bounds are known better than those of a tile's coordinates.
    sym::Exprs symbols = loops_at(*stage_, result, sym::dot(graph::axes(type.sizes), type.strides)).value();
    for (sym::Expr& symbol : symbols) symbol = symbol.substitute(coordinates);
    const auto [value, place] = stage_->evaluate(inliner, graph, symbols);
    builder_.store(buffer_of(stage_->target, /*written=*/true), place, value);
  }

 private:
  int buffer_of(ValueId value, bool written) {
    const auto [entry, is_new] = buffers_.try_emplace(storage_.buffer(value));
    if (is_new) entry->second = builder_.add_buffer({.written = written, .tag = entry->first});
    return entry->second;
  }

  const Storage& storage_;
  const Node& product_;
  const Stage* stage_;
  loops::Builder& builder_;
  std::unordered_map<ValueId, int> buffers_;
};

}  // namespace

std::unordered_set<ValueId> products_with_one_reader(const Storage& storage) {
  constexpr int kNobody = -1;
  constexpr int kOthers = -2;
  const graph::Graph& graph = storage.graph();
  // For each value, the position of the stored node that it is inlined into.
  std::vector<int> readers(graph.value_count(), kNobody);
  for (const ValueId output : graph.outputs) readers[output] = kOthers;
  std::unordered_set<ValueId> products;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    int reader = kOthers;
    if (is_product(node) && readers[node.result()] >= 0) products.insert(node.result());
    if (!node.has_effect() && !storage.is_stored(node.result())) {
      reader = readers[node.result()];
    } else if (node.kind == Kind::Elementwise || node.kind == Kind::Remap || node.kind == Kind::Pad) {
      reader = graph.position(node.result());
    }
    for (const ValueId input : node.inputs) {
      if (input == graph::kNone || reader == kNobody) continue;
      readers[input] = readers[input] == kNobody || readers[input] == reader ? reader : kOthers;
    }
  }
  return products;
}

bool can_be_epilogue(const Storage& storage, const Node& product, const Stage& stage) {
  const graph::Type& type = storage.graph().type(product.result());
  const std::optional<sym::Exprs> symbols =
      loops_at(stage, product.result(), sym::dot(graph::axes(type.sizes), type.strides));
  if (!symbols || stage.size() != type.numel() || type.span() != type.numel()) return false;
  return std::ranges::all_of(stage.accesses, [&](const Access& access) {
    if (access.buffer == product.result() && access.dtype != graph::native_dtype(type.dtype)) return false;
    const std::optional<int64_t> stride = access.address.substitute(*symbols).stride(type.rank() - 1);
    return !access.indirection && (stride == 0 || stride == 1);
  });
}

KernelStep product_kernel(const Storage& storage, const Node& product, const Stage* epilogue,
                          const loops::Target& target) {
  const auto finish = [&](loops::Builder& builder, const sym::Exprs& coordinates, Ref sum) {
    Epilogue(storage, product, epilogue, builder).run(coordinates, sum);
  };
  if (product.kind == Kind::Attention) return attention_kernel(storage, product, finish, target);
  const graph::Graph& graph = storage.graph();
  const graph::Type& result = graph.type(product.result());
  const auto operand = [&](int index) {
    const Storage::Located located = storage.locate_factor(product, index);
    return kernels::Operand{storage.buffer(located.source), located.address};
  };
  const kernels::Matmul matmul{graph::native_dtype(result.dtype).value(),
                               result.sizes,
                               graph.type(product.inputs[0]).sizes.back(),
                               operand(0),
                               operand(1),
                               std::nullopt,
                               finish};
  return {kernels::build(matmul, target, graph.scope.get()), kernels::cost(matmul, target),
          result.numel() * matmul.depth};
}

}  // namespace fusee::schedule
