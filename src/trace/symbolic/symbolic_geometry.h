// The geometry of an alias that has parameters, in the form in which a tensor shows it.
#pragma once

#include <c10/core/MemoryFormat.h>
#include <c10/core/SymIntArrayRef.h>

#include <vector>

#include "graph/type.h"
#include "trace/symbolic/numbers.h"

namespace fusee::tracing {

/// What it gives stays valid for as long as it lives. Whatever has been pinned comes as a plain int.
class SymbolicGeometry {
 public:
  SymbolicGeometry(Symbols& symbols, graph::Placed placed);

  c10::SymIntArrayRef sizes() { return refresh(sizes_); }
  c10::SymIntArrayRef strides() { return refresh(strides_); }
  c10::SymInt numel() const { return sym_int(*symbols_, placed_.numel()); }
  c10::SymInt offset() const { return sym_int(*symbols_, placed_.offset); }

  /// Whether it is so in every call. This guards nothing.
  bool is_always_contiguous(c10::MemoryFormat format) const;

  /// These guard their answers.
  bool is_contiguous(c10::MemoryFormat format);
  bool is_strides_like(c10::MemoryFormat format);
  bool is_non_overlapping_and_dense();

 private:
  static c10::SymIntArrayRef refresh(std::vector<c10::SymInt>& values);

  Symbols* symbols_;
  graph::Placed placed_;
  std::vector<c10::SymInt> sizes_;
  std::vector<c10::SymInt> strides_;
};

}  // namespace fusee::tracing
