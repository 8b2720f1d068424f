// Carries the layout in which a convolution leaves its result, usually channels last, through the network.
//
// Lowering gives every value eager's strides, which would cost a transpose after each convolution and keep its readers
// out of its kernel. Here a remap of a matrix product, and all that is computed from one, gets the order in which its
// main operand lies. So does what is computed from an input that has its channels last. Where strides can be seen, a
// copy restores eager's. No other value changes.
#pragma once

#include "graph/graph.h"

namespace fusee::passes {

/// Best after `simplify`, which drops the copies that nobody needs.
graph::Graph choose_layouts(graph::Graph graph);

}  // namespace fusee::passes
