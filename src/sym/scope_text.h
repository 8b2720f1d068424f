// A scope as text that loses nothing, one statement to a line. docs/file-format.md has the meaning of each.
//
//   p0 = input(3) in 0..1000      p2 = mul(float(p1{..}), 2)     narrow p0 to 2..512     guard p0{2..512} % 8 in 0..0
//   p1 = datum(float(0.5))        replace p3 by 2*p0{2..512}     resolve p4 to 1         guard p5{..} not in 7..7
#pragma once

#include <string>
#include <vector>

#include "sym/scanner.h"
#include "sym/scope.h"

namespace fusee::sym {

class ScopeText {
 public:
  /// Not for a fork.
  static std::vector<std::string> write(const Scope& scope);

  /// Adds one statement to the scanner's scope, which is `scope`. Throws std::invalid_argument at what it cannot read,
  /// and at what does not hold for the examples.
  static void read(Scanner& scanner, Scope& scope);
  /// After the last statement. Throws std::invalid_argument if resolving a parameter would not come to an end.
  static void check_resolved(const Scope& scope);
};

}  // namespace fusee::sym
