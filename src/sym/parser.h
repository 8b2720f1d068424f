// Reads what `operator<<` writes, as `4*(s0{0..63} // 8) + min(s1{1..}, 3) - 1`. The operators and their precedence
// are Python's. A symbol is its id and its bounds, of which an unbounded end is left out, or else its
// extent, as `s0{<2*p1{1..}}`. A parameter is written like a symbol, with a `p`.
#pragma once

#include <string_view>

#include "sym/expr.h"
#include "sym/scanner.h"

namespace fusee::sym {

/// Both throw std::invalid_argument at what they cannot read. The first stops where the expression does.
Expr parse(Scanner& scanner);
Expr parse(std::string_view text);

}  // namespace fusee::sym
