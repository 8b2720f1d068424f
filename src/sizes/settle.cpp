#include "sizes/settle.h"

#include <iostream>

#include "sizes/layout.h"
#include "support/debug.h"

namespace fusee::sizes {
namespace {

using graph::Placed;

bool has_real_sizes(const Site& site, const Exprs& sizes, const Placed& real) {
  return std::ranges::equal(sizes, real.sizes, {}, [&](const Expr& size) { return Expr(site.example(size)); });
}

bool has_real_strides(const Site& site, const Exprs& strides, const Placed& real) {
  if (real.numel() == 0) return true;
  for (int dim = 0; dim < real.rank(); ++dim) {
    if (real.sizes[dim] != 1 && real.strides[dim] != site.example(strides[dim])) return false;
  }
  return true;
}

/// In the rule's order, or else in the real one.
Exprs dense_strides(const Site& site, const Call& call, const Result& result, const Placed& real) {
  const Order order = result.order.empty() ? row_major(real.rank()) : result.order;
  pin_unless(std::ssize(order) == real.rank());
  Exprs strides = graph::Type::dense(real.dtype, result.sizes, order).strides;
  if (has_real_strides(site, strides, real)) return strides;

  remark(call, "has another layout than its rule gives");
  // The real order may follow that of an operand, so those must stay as they are.
  for (const Tensor& operand : site.tensors()) order_of(site, operand);
  return graph::Type::dense(real.dtype, result.sizes, real_order(real)).strides;
}

/// The stride of a dimension of one element addresses nothing, and eager's depends on the path that it took. It is
/// most often the extent of another dimension. An example of zero or one would make that a guess.
void copy_idle_strides(const Site& site, Placed& placed, const Placed& real) {
  const auto is_special = [&](const Expr& size) { return !size.is_constant() && site.example(size) <= 1; };
  if (real.numel() == 0 || std::ranges::any_of(placed.sizes, is_special)) return;
  for (int dim = 0; dim < real.rank(); ++dim) {
    const auto is_real = [&](const Expr& stride) { return real.strides[dim] == site.example(stride); };
    if (is_real(placed.strides[dim])) continue;
    Exprs extents;
    for (int other = 0; other < real.rank(); ++other) extents.push_back(placed.sizes[other] * placed.strides[other]);
    const auto found = std::ranges::find_if(extents, is_real);
    placed.strides[dim] = found != extents.end() ? *found : real.strides[dim];
  }
}

Placed place(const Site& site, const Call& call, Result result, const Outcome& outcome) {
  const Placed& real = outcome.real;
  pin_unless(has_real_sizes(site, result.sizes, real), "has other sizes than its rule gives");
  pin_unless(result.strides || outcome.operand < 0, "gives a view where its rule gives fresh memory");
  for (Expr& size : result.sizes) size = site.shorten(size);
  if (!result.strides && std::ranges::all_of(result.sizes, &Expr::is_constant)) return real;

  Placed placed = real;
  placed.strides = site.resolve(result.strides ? *result.strides : dense_strides(site, call, result, real));
  placed.sizes = std::move(result.sizes);
  placed.offset = site.shorten(result.offset);
  pin_unless(has_real_strides(site, placed.strides, real), "has other strides than its rule gives");
  pin_unless(real.numel() == 0 || real.offset == site.example(placed.offset), "has another offset than its rule gives");
  copy_idle_strides(site, placed, real);
  return placed;
}

/// An operand that was written, and keeps its geometry. `result` is what was written to it, if the rule says.
Tensor destination(const Site& site, const Outcome& outcome, const Result* result) {
  pin_unless(outcome.operand >= 0);
  Tensor tensor = site.operand(outcome.operand);
  pin_unless(has_real_sizes(site, tensor.sizes, outcome.real), "resizes an operand");
  if (result != nullptr) site.require_equal(result->sizes, tensor.sizes);
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    // Eager refuses to write to elements that share memory.
    if (tensor.strides[dim] == 0) site.require_at_most(tensor.sizes[dim], 1);
  }
  return tensor;
}

}  // namespace

std::vector<std::optional<Placed>> settle(const Site& site, const Call& call, const Results& results) {
  const std::vector<int>& positions = site.results();
  pin_unless(results.size() == 1 || results.size() == positions.size(), "has more or fewer results than its rule");
  std::vector<const Result*> said(call.outcomes.size());
  for (size_t i = 0; i < positions.size(); ++i) said.at(positions[i]) = &results[results.size() == 1 ? 0 : i];

  const bool only_reshapes = call.op.hasTag(at::Tag::inplace_view);
  std::vector<std::optional<Placed>> placed(said.size());
  for (size_t i = 0; i < said.size(); ++i) {
    if (!call.outcomes[i]) continue;
    const Outcome& outcome = *call.outcomes[i];
    const bool is_destination = said[i] == nullptr || (outcome.is_written && !only_reshapes);
    placed[i] = place(site, call, is_destination ? destination(site, outcome, said[i]) : *said[i], outcome);
  }
  return placed;
}

void remark(const Call& call, std::string_view text) {
  if (debugging("trace")) std::cerr << "fusee: sizes of " << call.op.operator_name() << ": " << text << '\n';
}

}  // namespace fusee::sizes
