// What a graph becomes: kernels and ATen calls, in order, over buffers.
//
// A buffer is named by one of the values that live in it, and has that value's layout.
#pragma once

#include <c10/util/FunctionRef.h>

#include <variant>
#include <vector>

#include "graph/graph.h"
#include "loops/nest.h"
#include "loops/target.h"

namespace fusee::schedule {

/// A strided tensor within a buffer, from element `offset`.
struct Place {
  graph::ValueId buffer = graph::kNone;
  sym::Expr offset;
  graph::Type type;
};

/// The tags of the nest's buffers name the schedule's.
struct KernelStep {
  loops::Nest nest;
  /// In vector instructions, roughly, when `work` is at its estimate. It grows with that.
  double cost = 0;
  sym::Expr work = 1;
  /// Whether it may run at the same time as the step before it, and those that that may run with.
  bool joins_previous = false;
  /// The nodes whose values it makes or checks, without those that are inlined into them.
  std::vector<const graph::Node*> nodes = {};
  /// Of the Cats among them, the operands that it copies. Other kernels may copy the rest.
  std::vector<graph::ValueId> parts = {};
};

/// Each result of the node is a buffer of its own. An absent operand has no buffer.
struct CallStep {
  const graph::Node* node = nullptr;
  std::vector<Place> operands;
};

/// For the dtypes and devices that kernels cannot hold.
struct CopyStep {
  Place to;
  Place from;
};

/// Keeps the part of an input that the next step overwrites, in case a later one misses.
struct SaveStep {
  Place place;
  /// If it has a buffer: the only elements to keep, counted from the first of `place`.
  Place addresses;
};

/// Gives a datum the value of the one int64 or float64 in a place.
struct ReadStep {
  Place place;
  int parameter = 0;
};

using Step = std::variant<KernelStep, CallStep, CopyStep, SaveStep, ReadStep>;

struct Schedule {
  /// The graph as it was scheduled. The steps point into it.
  std::unique_ptr<const graph::Graph> graph;
  std::vector<Step> steps;
  /// The buffer of each output.
  std::vector<graph::ValueId> outputs;
};

/// Needs a lowered and simplified graph.
Schedule make_schedule(graph::Graph graph, const loops::Target& target);

/// The buffers that a step reads or writes.
std::vector<graph::ValueId> buffers_of(const Step& step);
/// All but the results of a call, which its node names. `name_of` also gets kNone.
void rename_buffers(Step& step, c10::function_ref<graph::ValueId(graph::ValueId)> name_of);
/// The data that get their values in a step.
std::vector<int> data_of(const Step& step);
/// Whether a run may end at this step, with a miss or an error.
bool may_stop(const Step& step);
/// Whether it calls an operator from outside ATen, which may keep the tensors that it sees.
bool is_foreign(const Step& step);

std::string print(const Schedule& schedule, bool with_loops);

}  // namespace fusee::schedule
