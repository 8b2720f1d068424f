// How the machine code of a nest is called.
#pragma once

#include <cstdint>

namespace fusee::loops {

/// The bits of what a kernel returns.
enum class Flag : uint8_t { Missed = 1, Failed = 2 };

/// Runs the tasks from `begin` up to `end` of a nest on its arguments, and gives the flags that it raised.
using Kernel = uint32_t (*)(void* const* arguments, int64_t begin, int64_t end);

}  // namespace fusee::loops
