#include "trace/symbolic/symbolic_geometry.h"

#include <c10/core/Contiguity.h>

#include <array>

#include "trace/placement.h"

namespace fusee::tracing {

using c10::MemoryFormat;

SymbolicGeometry::SymbolicGeometry(Symbols& symbols, graph::Placed placed)
    : symbols_(&symbols), placed_(std::move(placed)) {
  for (const sym::Expr& size : placed_.sizes) sizes_.push_back(sym_int(symbols, size));
  for (const sym::Expr& stride : placed_.strides) strides_.push_back(sym_int(symbols, stride));
}

bool SymbolicGeometry::is_always_contiguous(MemoryFormat format) const {
  const graph::Placed now = resolve(symbols_->scope(), placed_);
  switch (format) {
    case MemoryFormat::ChannelsLast: return now.rank() == 4 && is_dense(now, std::array{0, 2, 3, 1});
    case MemoryFormat::ChannelsLast3d: return now.rank() == 5 && is_dense(now, std::array{0, 2, 3, 4, 1});
    default: return is_row_major(now);
  }
}

bool SymbolicGeometry::is_contiguous(MemoryFormat format) {
  if (is_always_contiguous(format)) return true;
  switch (format) {
    case MemoryFormat::ChannelsLast: return c10::_compute_channels_last_contiguous_2d(sizes(), strides());
    case MemoryFormat::ChannelsLast3d: return c10::_compute_channels_last_contiguous_3d(sizes(), strides());
    default: return c10::_compute_contiguous(sizes(), strides(), numel());
  }
}

bool SymbolicGeometry::is_strides_like(MemoryFormat format) {
  // Where a size of zero or one makes it look like both, the two formats have the same elements in the same places.
  if (is_always_contiguous(MemoryFormat::Contiguous) && !is_always_contiguous(format)) return false;
  switch (format) {
    case MemoryFormat::ChannelsLast: return c10::is_channels_last_strides_2d(sizes(), strides());
    case MemoryFormat::ChannelsLast3d: return c10::is_channels_last_strides_3d(sizes(), strides());
    default: return false;
  }
}

bool SymbolicGeometry::is_non_overlapping_and_dense() {
  return is_dense(resolve(symbols_->scope(), placed_)) || numel() == 0 ||
         c10::_compute_non_overlapping_and_dense(sizes(), strides());
}

c10::SymIntArrayRef SymbolicGeometry::refresh(std::vector<c10::SymInt>& values) {
  for (c10::SymInt& value : values) {
    if (const std::optional<int64_t> constant = value.maybe_as_int()) value = *constant;
  }
  return values;
}

}  // namespace fusee::tracing
