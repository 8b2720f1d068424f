// The parts of a manifest that refer to others by position. Each position is checked as it is read.
#pragma once

#include "store/field.h"
#include "store/saved.h"

namespace fusee::store {

/// How many there are of each thing that an outline can have a hole for.
struct Holes {
  size_t inputs = 0;
  size_t results = 0;
  size_t numbers = 0;
};

Outline read_outline(const Field& field, const Holes& holes, int depth = 0);

/// `cells` is the size of the state. Each input of what it gives has exactly one origin.
Variant read_variant(const Field& field, graph::Graph graph, size_t cells);

}  // namespace fusee::store
