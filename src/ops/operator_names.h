// How the rows of a table name their operators.
#pragma once

#include <ATen/core/operator_name.h>

#include <string_view>
#include <vector>

namespace fusee::ops {

/// Reads overloads between spaces, as in "add.Tensor relu prims::fma". One that names no namespace is ATen's.
std::vector<c10::OperatorName> parse_names(std::string_view names);

}  // namespace fusee::ops
