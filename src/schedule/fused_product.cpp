#include "schedule/fused_product.h"

#include <algorithm>
#include <ranges>

#include "schedule/attention.h"
#include "schedule/factors.h"

namespace fusee::schedule {
namespace {

using graph::Kind;
using graph::Node;
using graph::ValueId;
using loops::Ref;

/// Enough for an optimiser's update. Each stage is code that kernels of one shape no longer share.
constexpr size_t kMaxEpilogue = 8;
/// Shorter rows leave lanes idle, which only a stage that spares the product its store makes up for.
constexpr int64_t kMinEpilogueRow = 8;

/// The buffers of the stored values that go into the node.
std::set<ValueId> buffers_behind(const Storage& storage, const Node& node) {
  std::set<ValueId> buffers;
  std::set<ValueId> seen{graph::kNone};
  for (std::vector<ValueId> pending = node.inputs; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    if (storage.is_stored(value)) {
      buffers.insert(storage.buffer(value));
    } else {
      std::ranges::copy(storage.graph().definition(value)->inputs, std::back_inserter(pending));
    }
  }
  return buffers;
}

/// The value of each of the stage's loops when `read` comes to `address`. Nothing unless those loops run through the
/// memory as the digits of a number do.
std::optional<sym::Exprs> loops_at(const Stage& stage, const sym::Expr& read, const sym::Expr& address) {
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

}  // namespace

/// Emits the epilogue.
class FusedProduct::Finisher {
 public:
  Finisher(const FusedProduct& fused, c10::function_ref<bool(ValueId)> is_private)
      : fused_(fused), storage_(*fused.storage_), is_private_(is_private) {}

  void run(loops::Builder& builder, const sym::Exprs& coordinates, Ref sum) {
    made_.clear();
    Inliner inliner(storage_, builder, [&](ValueId value, scalar::DType dtype, const sym::Expr& address, Ref mask) {
      const auto made = made_.find(storage_.buffer(value));
      return made != made_.end() ? made->second : builder.load(buffer_of(builder, value), dtype, address, mask);
    });
    const Node& product = *fused_.product_;
    if (product.kind == Kind::Matmul && product.inputs.size() > 2)
      sum = builder.compute(scalar::Op::Add, builder.dtype(sum),
                            {sum, inliner.broadcast(product.inputs[2], coordinates)});
    made_[product.result()] = sum;
    for (const Member& member : fused_.epilogue_) {
      // The divisions have cancelled over the axes, whose bounds are known better than those of a tile's coordinates.
      sym::Exprs symbols = member.symbols;
      for (sym::Expr& symbol : symbols) symbol = symbol.substitute(coordinates);
      const Ref value = member.stage.evaluate(inliner, storage_.graph(), symbols).first;
      made_[storage_.buffer(member.stage.target)] = value;
    }
    for (const auto& [buffer, value] : made_) {
      if (!is_private_(buffer))
        builder.store(buffer_of(builder, buffer), fused_.uses_.at(buffer).address.substitute(coordinates), value);
    }
  }

 private:
  int buffer_of(loops::Builder& builder, ValueId value) {
    const auto use = fused_.uses_.find(storage_.buffer(value));
    return builder.argument(storage_.buffer(value), use != fused_.uses_.end() && use->second.is_written);
  }

  const FusedProduct& fused_;
  const Storage& storage_;
  c10::function_ref<bool(ValueId)> is_private_;
  /// By buffer: the element that it is to get.
  std::map<ValueId, Ref> made_;
};

FusedProduct::FusedProduct(const Storage& storage, const Node& product)
    : storage_(&storage), product_(&product), operands_(buffers_behind(storage, product)) {
  const graph::Type& type = storage.graph().type(result());
  uses_[result()] = {.address = sym::dot(graph::axes(type.sizes), type.strides),
                     .dtype = graph::native_dtype(type.dtype).value(),
                     .is_written = true};
}

const Access* FusedProduct::find_link(const Stage& stage) const {
  const auto link = std::ranges::find_if(stage.accesses, [&](const Access& access) {
    const auto use = uses_.find(access.buffer);
    return !access.writes && use != uses_.end() && use->second.is_written &&
           storage_->graph().type(access.buffer).span() == stage.size();
  });
  return link == stage.accesses.end() ? nullptr : &*link;
}

bool FusedProduct::absorb(const Stage& stage) {
  const graph::Type& type = storage_->graph().type(result());
  if (stage.action != Stage::Action::Store || stage.size() != type.numel()) return false;
  if (epilogue_.size() >= (type.sizes.back().estimate() < kMinEpilogueRow ? 1 : kMaxEpilogue)) return false;
  const Access* link = find_link(stage);
  if (link == nullptr) return false;
  const sym::Expr linked = uses_.at(link->buffer).address;
  std::optional<sym::Exprs> symbols = loops_at(stage, link->address, linked);
  if (!symbols) return false;

  std::map<ValueId, Use> uses = uses_;
  for (const Access& access : stage.accesses) {
    const sym::Expr address = access.address == link->address ? linked : access.address.substitute(*symbols);
    const std::optional<int64_t> stride = address.stride(type.rank() - 1);
    if (access.indirection || (stride != 0 && stride != 1)) return false;
    Use& use = uses.try_emplace(access.buffer, Use{address, access.dtype, true, !access.writes}).first->second;
    use.has_one_place = use.has_one_place && use.address == address && use.dtype == access.dtype;
    use.is_written = use.is_written || access.writes;
    if (use.is_written && (!use.has_one_place || operands_.contains(access.buffer))) return false;
    // The tiles of an attention overlap, so its epilogue may run twice.
    if (use.is_written && use.is_read_first && product_->kind == Kind::Attention) return false;
  }
  uses_ = std::move(uses);
  epilogue_.push_back({stage, std::move(*symbols)});
  return true;
}

KernelStep FusedProduct::kernel(c10::function_ref<bool(ValueId)> is_private, kernels::Catalogue& catalogue) const {
  Finisher finisher(*this, is_private);
  const auto finish = [&](loops::Builder& builder, const sym::Exprs& at, Ref sum) { finisher.run(builder, at, sum); };
  if (product_->kind == Kind::Attention) return attention_kernel(*storage_, *product_, finish, catalogue);
  kernels::Matmul matmul = describe_matmul(*storage_, *product_);
  matmul.epilogue = finish;
  matmul.may_repeat = std::ranges::none_of(std::views::values(uses_),
                                           [](const Use& use) { return use.is_written && use.is_read_first; });
  for (const Member& member : epilogue_) matmul.epilogue_cost += member.stage.cost;
  return {catalogue.build(matmul), kernels::cost(matmul, catalogue.target()),
          sym::product(matmul.sizes) * matmul.depth};
}

}  // namespace fusee::schedule
