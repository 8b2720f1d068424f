// FUSEE_DEBUG: a comma-separated list of what to print to stderr, and of passes to switch off.
//
// The topics are trace, guards, graph, passes, schedule, loops, llvm, asm, cache and time; "1" and "all" name them all.
// A switch is "no-" and the name of a pass.
#pragma once

#include <string_view>

namespace fusee {

/// Whether the topic or the switch is on. The variable is read once, and its unknown words are reported then.
bool debugging(std::string_view topic);

}  // namespace fusee
