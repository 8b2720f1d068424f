// The flat list of instructions that a Program runs.
//
// Memory is named by *slots*: first the inputs, then the literals, then the tensors that a run makes, and last the
// regions of the piles.
#pragma once

#include <ATen/core/Generator.h>

#include <variant>

#include "runtime/launch.h"
#include "runtime/operator_call.h"
#include "runtime/piles.h"
#include "runtime/program.h"

namespace fusee::runtime {

inline constexpr int kNoSlot = -1;

/// A tensor for ATen to see: a slot's own, or a view of its memory from element `offset`.
struct Operand {
  int slot = kNoSlot;
  std::optional<Shape> view;
  Amount offset;
};

struct Allocate {
  int slot;
  Shape shape;
  /// Which output it is, and which pile it hosts; or -1.
  int output = -1;
  int pile = -1;
};

/// Of a tensor that the run made, or of an input if those are expendable.
struct Release {
  int slot;
};

struct Launch {
  struct Pointer {
    int slot;
    int64_t offset;
  };

  loops::Kernel kernel;
  std::vector<Pointer> buffers;
  std::vector<Amount> parameters;
  Amount tasks;
  /// The size of the whole job, and of the least part of it that is worth a thread.
  Amount work;
  double work_per_thread;
};

/// Kernels that need nothing of each other.
struct LaunchTogether {
  std::vector<Launch> launches;
};

struct Invoke {
  OperatorCall call;
  std::vector<Operand> operands;
  std::vector<int> results;
};

/// Copies the word at element `offset` of a slot to place `word` among the free parameters.
struct Read {
  int slot;
  Amount offset;
  int word;
};

struct Copy {
  Operand to;
  Operand from;
};

/// These two keep what a run that does not finish must put back.
struct SaveTensor {
  Operand tensor;
  /// If it has a slot: the only elements to keep, counted from the tensor's first.
  Operand addresses;
};

struct SaveGenerator {
  at::Generator generator;
};

using Instruction =
    std::variant<Launch, LaunchTogether, Allocate, Release, Invoke, Read, Copy, SaveTensor, SaveGenerator>;

struct Program::Plan {
  /// Gives all amounts. Its next stage runs whenever an instruction has bound a datum.
  sym::Calculator calculator;
  std::vector<Instruction> instructions;
  std::vector<int> written_inputs;
  std::vector<at::Tensor> literals;
  int made_tensors = 0;
  Piles piles;
  std::vector<int> outputs;
  bool is_long = false;
  /// One for each Launch and LaunchTogether, in order.
  std::vector<std::string> kernel_names;
  /// That of the calculator. Null if there are no parameters.
  std::shared_ptr<const sym::Scope> scope;
  /// Keeps the kernels alive.
  std::vector<std::shared_ptr<const void>> code;
};

}  // namespace fusee::runtime
