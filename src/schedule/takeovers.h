// Lets a result take over the memory of an operand that dies in its kernel, as a clipped gradient does.
#pragma once

#include <c10/util/FunctionRef.h>

#include <map>
#include <unordered_set>

#include "schedule/timeline.h"

namespace fusee::schedule {

/// Is told of a schedule's work from the last to the first.
class Takeovers {
 public:
  /// Nothing takes over one of `kept`, which includes the outputs.
  Takeovers(const Storage& storage, std::unordered_set<graph::ValueId> kept)
      : storage_(storage), graph_(storage.graph()), kept_(std::move(kept)) {}

  /// Decides for the entry's stages, whose accesses then show it. A private result needs no memory at all.
  void choose(Timeline::Entry& entry, c10::function_ref<bool(graph::ValueId)> is_private);
  /// Must follow for each step, that of such an entry too.
  void pass(const Step& step);

  /// Gives the buffers that share their memory one name: the last one's, unless ATen makes the first.
  void rename(Schedule& schedule) const;

 private:
  using Names = std::map<graph::ValueId, graph::ValueId>;

  bool can_take(graph::ValueId result, graph::ValueId operand) const;
  /// Puts the result of stage `index` in the buffer `operand`, unless that overwrites an element too soon.
  bool try_to_take(Timeline::Entry& entry, size_t index, graph::ValueId operand) const;

  const Storage& storage_;
  const graph::Graph& graph_;
  /// The buffers that are needed after the work at hand, or are taken already.
  std::unordered_set<graph::ValueId> kept_;
  /// From each buffer that is taken over to the last in its memory, and from that to a first that ATen makes.
  Names last_;
  Names first_;
};

}  // namespace fusee::schedule
