#include "trace/symbolic/parameters.h"

#include <c10/util/hash.h>

#include <algorithm>
#include <numeric>

#include "trace/placement.h"
#include "trace/symbolic/changes.h"

namespace fusee::tracing {
namespace {

using Kind = runtime::Parameters::Source::Kind;

/// One place may hold numbers of several kinds, and tensors of several ranks. Each has its own history.
uint64_t key_of(const Origin& origin, Kind kind, size_t variety, int dim = 0) {
  return c10::get_hash(origin.key, kind, variety, dim);
}

/// A dimension of size one may have the stride of its neighbour, and then stands inside that.
std::vector<int> fastest_first(const runtime::Geometry& real) {
  std::vector<int> dims(real.sizes.size());
  std::iota(dims.rbegin(), dims.rend(), 0);
  std::ranges::stable_sort(dims, {}, [&](int dim) { return std::pair(real.strides[dim], real.sizes[dim] > 1); });
  return dims;
}

}  // namespace

sym::Number Parameters::add_number(const sym::Number& value, const Origin& origin) {
  if (!allows_floats() || value.kind() == sym::Number::Kind::Bool) return value;
  const uint64_t key = key_of(origin, Kind::Number, static_cast<size_t>(value.kind()));
  const bool has_changed = changes_->note(key, std::array{value.word().value()}).front();
  const bool is_at_once = !origin.is_state && (value.is_float() || dynamic_ == true);
  const bool varies = (has_changed || is_at_once) && (value.is_float() || allows_ints());
  if (!(origin.varies ? origin.varies->front() : varies)) return value;
  return add(value, {.kind = Kind::Number, .index = number_count_++});
}

graph::Placed Parameters::add_tensor(const runtime::Geometry& real, const Origin& origin, int outsider) {
  graph::Placed placed = placed_of(real);
  const std::vector<bool> varies = varying_sizes(real, origin);
  for (int dim = 0; dim < placed.rank(); ++dim) {
    if (varies[dim]) placed.sizes[dim] = add(real.sizes[dim], {Kind::Size, outsider, dim}).word();
  }
  if (allows_floats()) placed.strides = strides_for(real, placed.sizes, origin, outsider);
  return is_constant(placed) ? placed_of(real) : placed;
}

std::vector<bool> Parameters::varying_sizes(const runtime::Geometry& real, const Origin& origin) {
  const size_t rank = real.sizes.size();
  if (allows_floats() && origin.varies && origin.varies->size() == rank) return *origin.varies;
  if (!allows_ints() || (dynamic_ == true && !origin.is_state)) return std::vector<bool>(rank, allows_ints());
  return changes_->note(key_of(origin, Kind::Size, rank), {real.sizes.data(), rank});
}

sym::Number Parameters::add(const sym::Number& example, Source source) {
  source.slot = scope_->free_count();
  sources_.push_back(source);
  examples_.push_back(example.word().value());
  return scope_->add_input(example, source.kind == Kind::Number ? std::nullopt : std::optional(sym::kSizeBounds));
}

/// Any guess is safe, as each call is checked against it. Where the example leaves a stride open, it is the dense one.
sym::Exprs Parameters::strides_for(const runtime::Geometry& real, const sym::Exprs& sizes, const Origin& origin,
                                   int outsider) {
  sym::Exprs strides(sizes.size());
  sym::Expr dense = 1;
  int64_t real_dense = 1;
  for (const int dim : fastest_first(real)) {
    const int64_t stride = real.strides[dim];
    if (stride == 0 || (sizes[dim] == 1 && stride != real_dense)) {
      strides[dim] = stride;
      continue;
    }
    const bool is_open = stride < real_dense && (real.sizes[dim] == 1 || real.numel() == 0);
    if (stride != real_dense && !is_open) {
      dense = loose_stride(real, dim, origin, outsider);
      real_dense = stride;
    }
    strides[dim] = dense;
    dense = dense * sizes[dim];
    real_dense *= std::max<int64_t>(real.sizes[dim], 1);
  }
  return strides;
}

/// A positive stride that does not follow from the sizes.
sym::Expr Parameters::loose_stride(const runtime::Geometry& real, int dim, const Origin& origin, int outsider) {
  const int64_t stride = real.strides[dim];
  const uint64_t key = key_of(origin, Kind::Stride, real.sizes.size(), dim);
  if (!allows_ints() || !changes_->note(key, std::array{stride}).front()) return stride;
  sym::Expr parameter = add(stride, {Kind::Stride, outsider, dim}).word();
  scope_->less(0, parameter);
  return parameter;
}

}  // namespace fusee::tracing
