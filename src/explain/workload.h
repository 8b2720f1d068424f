// What a kernel asks of the machine: the two axes of the roofline model (Williams, Waterman and Patterson, 2009).
#pragma once

#include "driver/contents.h"

namespace fusee::explain {

struct Workload {
  /// Each element counts once if it is read, and once if it is written.
  double bytes = 0;
  /// Each element counts once.
  double footprint = 0;
  /// A multiply-add is two. A math function is the instructions of its polynomial.
  double flops = 0;
  /// Whether it touches no narrower float.
  bool is_double = false;
  /// Whether the lengths of its loops are read from a tensor, so that the counts mean little.
  bool depends_on_data = false;
};

/// At the graph's example sizes.
Workload workload_of(const graph::Graph& graph, driver::Steps launch);

}  // namespace fusee::explain
