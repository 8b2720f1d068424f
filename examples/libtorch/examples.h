// The parts of the example program.
#pragma once

#include <fusee/options.h>

#include <iostream>
#include <string_view>

// Each prints what it did, and gives whether all went well.
bool change_between_calls();
bool train_a_network();
bool use_an_int8_weight();

// Prints how a function's calls were answered, and passes `is_right` on.
inline bool report(std::string_view name, const fusee::Stats& stats, bool is_right) {
  std::cout << name << ": " << stats.traces << " trace, " << stats.compiled_calls << " compiled call, " << stats.kernels
            << " kernel(s), " << (is_right ? "same as eager" : "NOT what eager gives") << '\n';
  return is_right;
}
