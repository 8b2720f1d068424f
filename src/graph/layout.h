// How coordinates and the order of elements in memory relate.
#pragma once

#include "graph/type.h"

namespace fusee::graph {

/// Whether an address in the layout can be turned back into coordinates by division.
bool has_nested_strides(const Type& type);
/// Needs nested strides.
sym::Exprs coordinates_of(sym::Expr address, const Type& type);

/// Dense, with the axes in the order in which `map` moves them through `source`. One that stands still follows its
/// neighbour.
Type type_following(const Type& source, sym::Exprs sizes, const sym::Exprs& map);

}  // namespace fusee::graph
