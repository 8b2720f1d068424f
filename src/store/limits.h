// What a file may hold, so that loading takes time and memory in proportion to its length. Each limit is far above real
// use, and docs/file-format.md states them all. Those of a graph's text are in graph/limits.h and sym/limits.h.
#pragma once

#include <cstddef>

namespace fusee::store {

/// Graphs and their literals are part of the manifest. Weights are not, and have no limit.
inline constexpr size_t kMostManifestBytes = size_t{1} << 30;
/// Of the manifest's arrays and objects.
inline constexpr int kDeepestManifest = 256;
inline constexpr size_t kMostBlocks = size_t{1} << 20;
inline constexpr size_t kMostVariants = 1024;
/// Of one graph.
inline constexpr size_t kMostNodes = 1'000'000;

}  // namespace fusee::store
