// The text forms that sym/parser.h reads, besides an expression's own `operator<<`.
#pragma once

#include <iosfwd>

#include "sym/number.h"

namespace fusee::sym {

/// Prints as `2*p0{0..9} + 1`, `float(p1{..})`, `bool(p2{0..1})` or `float(0.5)`.
struct WithKind {
  Number number;
};
std::ostream& operator<<(std::ostream& out, const WithKind& shown);

/// As `0..9`. An unbounded end is left out.
std::ostream& operator<<(std::ostream& out, Bounds bounds);

}  // namespace fusee::sym
