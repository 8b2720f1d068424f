#include "ops/broadcast.h"

#include <algorithm>

#include "ops/movement.h"

namespace fusee::ops {
namespace {

Expr broadcast_size(graph::Graph& graph, const Expr& a, const Expr& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (Scalar(graph, a) == b) return b.is_constant() ? b : a;
  if (Scalar(graph, a) == 1) return b;
  decline_unless(Scalar(graph, b) == 1);
  return a;
}

}  // namespace

Exprs broadcast(graph::Graph& graph, const Exprs& a, const Exprs& b) {
  if (a.size() < b.size()) return broadcast(graph, b, a);
  Exprs sizes = a;
  auto size = sizes.end() - std::ssize(b);
  for (const Expr& other : b) {
    *size = broadcast_size(graph, *size, other);
    ++size;
  }
  return sizes;
}

Value conform(Value x, const Exprs& sizes) {
  decline_unless(x.rank() <= std::ssize(sizes));
  Exprs own(sizes.end() - x.rank(), sizes.end());
  for (int dim = 0; dim < x.rank(); ++dim) {
    const Expr size = x.size(dim);
    if (size == 1 || (size != own[dim] && Scalar(x.graph(), size) != own[dim])) own[dim] = 1;
  }
  return respell(x, own);
}

Value respell(Value x, const Exprs& sizes) {
  if (x.sizes() == sizes) return x;
  const auto are_equal = [&](const Expr& a, const Expr& b) { return a == b || Scalar(x.graph(), a) == b; };
  decline_unless(std::ranges::equal(x.sizes(), sizes, are_equal));
  return remap(x, sizes, axes(sizes));
}

}  // namespace fusee::ops
