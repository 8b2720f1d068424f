// Turns a matrix product into a kernel, with the stage that reads it as its epilogue where that can be done.
#pragma once

#include <optional>
#include <unordered_set>

#include "loops/target.h"
#include "schedule/schedule.h"
#include "schedule/stage.h"

namespace fusee::schedule {

/// Attention ends in a matrix product, and takes an epilogue as one does.
inline bool is_product(const graph::Node& node) {
  return node.kind == graph::Kind::Matmul || node.kind == graph::Kind::Attention;
}

/// The products that only one stage reads, which stores one element for each that it reads, as far as the graph shows.
std::unordered_set<graph::ValueId> products_with_one_reader(const Storage& storage);

/// Whether `stage` reads each element of the product once, and works through a row of it in a run.
bool can_be_epilogue(const Storage& storage, const graph::Node& product, const Stage& stage);

/// With an epilogue, the product itself is stored nowhere.
KernelStep product_kernel(const Storage& storage, const graph::Node& product, const Stage* epilogue,
                          const loops::Target& target);

}  // namespace fusee::schedule
