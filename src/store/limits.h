// What a file may hold, so that loading takes time and memory in proportion to its length. Each limit is far above real
// use. docs/file-format.md states them all, with those of graph/spelling.h, sym/scanner.h and sym/work_limit.h.
#pragma once

#include <cstddef>

namespace fusee::store {

/// Parsed, it takes about twenty times as much. Graphs and weights are blocks of their own.
inline constexpr size_t kMostManifestBytes = size_t{64} << 20;
/// Of the manifest's arrays and objects.
inline constexpr int kDeepestManifest = 256;
inline constexpr size_t kMostBlocks = size_t{1} << 20;
inline constexpr size_t kMostVariants = 1024;
/// With its literals, which take two bytes for one.
inline constexpr size_t kMostGraphBytes = size_t{1} << 30;
/// A node, an input, a parameter and a guard take a line each.
inline constexpr size_t kMostGraphLines = 2'000'000;

}  // namespace fusee::store
