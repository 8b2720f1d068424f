#include "graph/layout.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <ranges>

#include "sym/algebra.h"

namespace fusee::graph {

bool has_nested_strides(const Type& type) {
  sym::Expr span = 1;
  const std::vector<int> order = type.order();
  for (const int dim : std::views::reverse(order)) {
    if (type.sizes[dim] == 1) continue;
    if (!sym::is_at_most(span, type.strides[dim])) return false;
    span = span + (type.sizes[dim] - 1) * type.strides[dim];
  }
  return true;
}

sym::Exprs coordinates_of(sym::Expr address, const Type& type) {
  sym::Exprs coordinates(type.rank());
  for (const int dim : type.order()) {
    if (type.sizes[dim] == 1) continue;
    coordinates[dim] = sym::floor_div(address, type.strides[dim]);
    address = sym::mod(address, type.strides[dim]);
  }
  return coordinates;
}

Type type_following(const Type& source, sym::Exprs sizes, const sym::Exprs& map) {
  std::vector<int64_t> steps(sizes.size());
  int64_t previous = std::numeric_limits<int64_t>::max();
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    int64_t step = 0;
    for (int dim = 0; dim < source.rank(); ++dim) {
      const int64_t stride = map[dim].depends_on(axis) ? source.strides[dim].estimate() : 0;
      if (stride != 0 && (step == 0 || stride < step)) step = stride;
    }
    steps[axis] = previous = step == 0 ? previous : step;
  }
  std::vector<int> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int axis) { return steps[axis]; });
  return Type::dense(source.dtype, std::move(sizes), order);
}

}  // namespace fusee::graph
