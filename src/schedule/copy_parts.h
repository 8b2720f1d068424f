// Copies a small part of a value that is all that distant readers need of it, so that the rest is free at once. A
// recurrent cell's backward pass reads one of the gates that a product has made.
#pragma once

#include "graph/graph.h"

namespace fusee::schedule {

/// `choose_storage` stores each copy, as it would otherwise hold far more than its own size.
graph::Graph copy_parts(graph::Graph graph);

}  // namespace fusee::schedule
