// The part of a backward pass that one request needs.
//
// Eager skips what follows from a gradient that is absent, which zeros would not mimic: they turn an infinity into a
// NaN, and give a `.grad` to a parameter that took no part. It also skips what leads to no gradient that is wanted.
#pragma once

#include <vector>

#include "autograd/split.h"

namespace fusee::autograd {

struct Request {
  /// One for each gradient that the pass takes.
  std::vector<bool> present;
  /// One for each that it gives.
  std::vector<bool> wanted;

  bool operator==(const Request&) const = default;
};

struct Slice {
  /// Takes the saved values, then the tangents, and gives the gradients.
  graph::Graph graph;
  /// Positions among those of the split, and of the pass.
  std::vector<int> saved;
  std::vector<int> tangents;
  std::vector<int> gradients;
  /// The nodes that read a value of the forward pass, by rising position. Eager's would free that value.
  std::vector<int> readers;
  /// The saved values that it or eager's pass reads.
  std::vector<int> needs;
};

/// Throws fusee::Error if the pass reads what another has computed from its gradients.
Slice slice(const Split& split, int pass, const Request& request);

/// The saved values that these readers need.
std::vector<int> needs_of(const Split& split, std::span<const int> readers);

}  // namespace fusee::autograd
