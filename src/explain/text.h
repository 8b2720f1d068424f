// A report as text.
#pragma once

#include <span>
#include <string>

#include "explain/report.h"

namespace fusee::explain {

std::string print(const Report& report);

// The phrases that the page has too.

/// As "2 traces, 10 compiled calls, 1 eager call".
std::string summarise(const Report& report);
/// As "3 kernels in 41 us, 1 call in ATen".
std::string summarise(const Program& program);
/// As "model.py:12-14, 20; train.py:7".
std::string join_locations(std::span<const std::string> locations);
/// As "41.2 us".
std::string spell_seconds(double seconds);
/// As "85% of FMA".
std::string spell_share(const Timing& timing);

}  // namespace fusee::explain
