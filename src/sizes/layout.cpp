#include "sizes/layout.h"

#include <compare>
#include <numeric>

#include "sym/algebra.h"

namespace fusee::sizes {
namespace {

/// Its value where every parameter is well away from zero and one.
int64_t general_value(const Site& site, const Expr& expr) {
  constexpr int64_t kMargin = 64;
  const auto enlarged = [&](const sym::Atom& atom) -> std::optional<Expr> {
    if (atom.kind != sym::Atom::Kind::Parameter) return std::nullopt;
    return site.example(Expr::parameter(atom.parameter, atom.bounds)) + kMargin;
  };
  return expr.rewrite(enlarged).value();
}

/// `shorter` is the lesser size of the two dimensions: the answer holds wherever that is above one.
std::strong_ordering compare_strides(const Site& site, const Expr& a, const Expr& b, const Expr& shorter) {
  if (a == b) return std::strong_ordering::equal;
  if (a.is_constant() && b.is_constant()) return a.value() <=> b.value();
  if (sym::exact_quotient(b, a)) return std::strong_ordering::less;
  if (sym::exact_quotient(a, b)) return std::strong_ordering::greater;

  const bool examples_tell = site.example(shorter) > 1;
  const std::strong_ordering order =
      examples_tell ? site.example(a) <=> site.example(b) : general_value(site, a) <=> general_value(site, b);
  const Expr violation = std::is_eq(order) ? sym::max(a - b, b - a) : (std::is_lt(order) ? a - b : b - a) + 1;
  site.require_at_most(sym::min(shorter - 1, violation), 0);
  return order;
}

/// Greater if dimension `a` is to be slower than `b`, and equal if no operand says.
std::strong_ordering compare_dims(const Site& site, std::span<const Tensor> operands, int a, int b) {
  for (const Tensor& x : operands) {
    if (x.strides[a] == 0 || x.strides[b] == 0) continue;
    // No stride of an empty tensor matters, and those of its other dimensions may be zero.
    const Expr shorter = sym::min(sym::min(x.sizes[a], x.sizes[b]), site.example(x.numel()) == 0 ? x.numel() : 2);
    const std::strong_ordering order = compare_strides(site, x.strides[a], x.strides[b], shorter);
    if (std::is_neq(order)) return order;
    const bool is_longer = x.sizes[a] != 1 && (x.sizes[b] == 1 || site.scope().less(x.sizes[b], x.sizes[a]));
    if (is_longer) return std::strong_ordering::greater;
  }
  return std::strong_ordering::equal;
}

}  // namespace

Order row_major(int rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order channels_last(int rank) {
  Order order = row_major(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

// The comparison is no total order, so the result depends on the way of sorting: eager's is by insertion, from the
// fastest dimension outwards, stepping over those that it cannot compare.
Order order_of(const Site& site, std::span<const Tensor> operands) {
  const int rank = operands.empty() ? 0 : operands.front().rank();
  Order order = row_major(rank);
  for (int next = rank - 2; next >= 0; --next) {
    for (int moving = next, inner = next + 1; inner < rank; ++inner) {
      const std::strong_ordering comparison = compare_dims(site, operands, order[inner], order[moving]);
      if (std::is_lt(comparison)) break;
      if (std::is_gt(comparison)) std::swap(order[inner], order[std::exchange(moving, inner)]);
    }
  }
  return order;
}

bool is_channels_last(const Site& site, const Tensor& x) {
  return (x.rank() == 4 || x.rank() == 5) && std::ranges::count(x.strides, Expr(0)) == 0 &&
         order_of(site, x) == channels_last(x.rank());
}

Order format_of(const Site& site, const Tensor& x) {
  return is_channels_last(site, x) ? channels_last(x.rank()) : row_major(x.rank());
}

Order real_order(const graph::Type& real) {
  Order order = row_major(real.rank());
  std::ranges::stable_sort(order, std::greater(),
                           [&](int dim) { return std::pair(real.strides[dim].value(), real.sizes[dim].value() > 1); });
  return order;
}

}  // namespace fusee::sizes
