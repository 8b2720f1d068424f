// All that `explain` says of a compiled function, as plain data. It holds no tensor, and nothing of the function.
#pragma once

#include <fusee/options.h>

#include <optional>
#include <string>
#include <vector>

#include "api/history.h"
#include "loops/nest.h"

namespace fusee::explain {

/// One call of an ATen operator by the function, or the part of it that one step does.
struct Operator {
  std::string name;
  std::string location;
  /// Of its result, as "f32[2, 3]".
  std::string type;
  /// What it reads: other operators, counted through all the steps of the program, and named inputs.
  std::vector<int> operands;
  std::vector<std::string> inputs;
  bool is_returned = false;
};

/// A kernel, or a call in ATen.
struct Step {
  std::vector<Operator> operators;
  /// A position among the program's kernels, or else why ATen runs it.
  std::optional<int> kernel;
  std::string reason;
};

struct Timing {
  double seconds = 0;
  /// The least time that the machine's limits allow, over `seconds`.
  double share = 0;
  bool is_bound_by_memory = false;
};

/// Stands for all the steps that run the same code on the same sizes.
struct Kernel {
  std::string name;
  int runs = 0;
  /// Without repeats.
  std::vector<std::string> operators;
  std::vector<std::string> locations;
  /// Of its last result.
  std::string type;
  /// Of one run.
  double bytes = 0;
  double flops = 0;
  /// Absent if the lengths of its loops are data.
  std::optional<Timing> timing;
  /// The different ones among those that are launched together.
  std::vector<loops::Nest> nests;

  double total_seconds() const { return timing ? timing->seconds * runs : 0; }
};

struct Program {
  /// As "Program 2 of backward pass 1".
  std::string title;
  /// Why the program before it would not do. May be empty.
  std::string reason;
  /// The symbolic sizes of the call that it was compiled for, and is timed at, as "x.size(0) = 8".
  std::vector<std::string> sizes;
  std::vector<Step> steps;
  /// By falling total time.
  std::vector<Kernel> kernels;
};

struct Trace {
  int64_t number = 0;
  std::string location;
  std::string reason;
  /// Whole sentences on what became of it.
  std::vector<std::string> notes;
  std::vector<Program> programs;
};

struct Report {
  std::string name;
  Stats stats;
  std::vector<Trace> traces;
  api::History::Counts eager_calls;
  /// A sentence on the limits that were measured. Empty if no kernel was timed.
  std::string machine;
};

/// Schedules each program again, and times its kernels on scratch memory. Other threads may call the function
/// meanwhile. As for a compilation, the entrance must have let go of its locks.
Report make_report(const api::Function& function);

}  // namespace fusee::explain
