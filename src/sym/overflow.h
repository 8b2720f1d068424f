// For the files of this folder only.
#pragma once

#include <optional>
#include <stdexcept>

namespace fusee::sym {

/// What `work` gives, as a `Result`; nothing if it leaves 64 bits. An int may be anything, so whatever reasons about
/// ints needs a plainer way to fall back on.
template <class Result, class Work>
std::optional<Result> unless_overflow(Work work) {
  try {
    return work();
  } catch (const std::overflow_error&) {
    return std::nullopt;
  }
}

}  // namespace fusee::sym
