// Reads what `operator<<` writes, as `4*(s0{0..63} // 8) + min(s1{1..}, 3) - 1`. The operators and their precedence
// are Python's. A symbol is its id and its bounds, of which an unbounded end is left out, or else its
// extent, as `s0{<2*p1{1..}}`. A parameter is written like a symbol, with a `p`.
#pragma once

#include <optional>
#include <string_view>

#include "sym/number.h"
#include "sym/scanner.h"

namespace fusee::sym {

/// These throw std::invalid_argument at what they cannot read. A scanner stops where the expression does.
Expr parse(Scanner& scanner);
Expr parse(std::string_view text);
/// What sym/printer.h prints.
Number parse_number(Scanner& scanner);
Bounds parse_range(Scanner& scanner);

/// Floats have the fewest digits that read back. An unusual NaN is `bits` and its word, as `bits-1`.
std::optional<double> float_named(std::string_view word);

}  // namespace fusee::sym
