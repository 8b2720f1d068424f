#include "sizes/broadcast.h"

#include "sizes/layout.h"

namespace fusee::sizes {
namespace {

/// Whether `size` is one and is repeated to fill `target`. Otherwise the two are equal.
bool stretches(const Site& site, const Expr& size, const Expr& target) {
  if (size == target) return false;
  const bool is_repeated = size == 1 || site.example(size) != site.example(target);
  site.require_equal(size, is_repeated ? 1 : target);
  return is_repeated;
}

Expr broadcast_size(const Site& site, const Expr& a, const Expr& b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (site.example(a) == site.example(b)) return site.require_equal(a, b);
  const bool is_first_one = site.example(a) == 1;
  site.require_equal(is_first_one ? a : b, 1);
  return is_first_one ? b : a;
}

}  // namespace

Exprs broadcast(const Site& site, const Exprs& a, const Exprs& b) {
  if (a.size() < b.size()) return broadcast(site, b, a);
  Exprs sizes = a;
  const size_t skipped = a.size() - b.size();
  for (size_t dim = 0; dim < b.size(); ++dim) {
    Expr& size = sizes[skipped + dim];
    size = broadcast_size(site, site.scope().resolve(size), site.scope().resolve(b[dim]));
  }
  return sizes;
}

Tensor expanded(const Site& site, Tensor x, const Exprs& sizes) {
  pin_unless(x.sizes.size() <= sizes.size());
  while (x.sizes.size() < sizes.size()) x.insert(0, 1, 0);
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (stretches(site, site.scope().resolve(x.sizes[dim]), sizes[dim])) x.strides[dim] = 0;
  }
  x.sizes = sizes;
  return x;
}

Result broadcast_result(const Site& site, Tensors operands) {
  Exprs sizes;
  for (const Tensor& operand : operands) sizes = broadcast(site, sizes, operand.sizes);
  for (Tensor& operand : operands) operand = site.resolve(expanded(site, std::move(operand), sizes));
  return {std::move(sizes), order_of(site, operands)};
}

}  // namespace fusee::sizes
