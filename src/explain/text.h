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
/// As "Trace 2, called at train.py:41".
std::string heading(const Trace& trace);
/// As "Program 1: 3 kernels in 41.2 us, 1 call in ATen".
std::string heading(const Program& program);
/// A sentence for each reason.
std::vector<std::string> tell_eager_calls(const Report& report);
/// As "model.py:12-14, 20; train.py:7".
std::string join_locations(std::span<const std::string> locations);
/// Of so many runs, as "41.2 us".
std::string spell_time(const Kernel& kernel, int runs);
/// As "85% of FMA".
std::string spell_share(const Kernel& kernel);

}  // namespace fusee::explain
