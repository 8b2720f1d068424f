// Builds each distinct product and attention of a program once, as a network's layers repeat.
//
// Two are the same if their *outlines* are: all the numbers that describe them, and the instructions that their
// callbacks make for one element. That is a small part of the work of a tiled nest, which is then copied and retagged.
#pragma once

#include <functional>
#include <unordered_map>

#include "kernels/attention.h"
#include "kernels/matmul.h"

namespace fusee::kernels {

class Catalogue {
 public:
  /// `scope` is that of the parameters, if there are any.
  Catalogue(const loops::Target& target, sym::Scope* scope) : target_(target), scope_(scope) {}

  const loops::Target& target() const { return target_; }

  /// As `kernels::build`, but the callbacks get more than one builder.
  loops::Nest build(const Matmul& matmul);
  loops::Nest build(const Attention& attention, const AttentionResults& results);

 private:
  class Outline;

  struct Entry {
    sym::Exprs numbers;
    std::vector<loops::Instruction> instructions;
    /// Each of its tags is a place among the outline's buffers.
    loops::Nest nest;
  };

  loops::Nest find_or_build(Outline& outline, const std::function<loops::Nest()>& build);

  loops::Target target_;
  sym::Scope* scope_;
  /// By the hash of their outlines.
  std::unordered_multimap<size_t, Entry> entries_;
};

}  // namespace fusee::kernels
