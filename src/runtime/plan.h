// The flat list of instructions that a Program runs.
//
// Memory is named by *slots*: first the inputs, then the literals, then the tensors that a run makes, and last the
// places in the arena.
#pragma once

#include <ATen/core/Generator.h>

#include <variant>

#include "runtime/operator_call.h"
#include "runtime/program.h"

namespace fusee::runtime {

inline constexpr int kNoSlot = -1;

/// A tensor for ATen to see: a slot's own, or a view of its memory from element `offset`.
struct Operand {
  int slot = kNoSlot;
  std::optional<Layout> view;
  int64_t offset = 0;
};

struct Allocate {
  int slot;
  Layout layout;
};

struct Release {
  int slot;
};

struct Launch {
  struct Pointer {
    int slot;
    int64_t offset;
  };

  /// Gives zero, or how the run ends: bit 0 for a miss, bit 1 for a failure.
  uint32_t (*kernel)(void* const* buffers, int64_t begin, int64_t end);
  std::vector<Pointer> buffers;
  int64_t tasks;
  /// The fewest tasks that are worth a thread.
  int64_t grain;
};

struct Invoke {
  OperatorCall call;
  std::vector<Operand> operands;
  std::vector<int> results;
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

using Instruction = std::variant<Launch, Allocate, Release, Invoke, Copy, SaveTensor, SaveGenerator>;

struct Program::Plan {
  struct Region {
    int64_t offset;
    int64_t bytes;
  };

  std::vector<Instruction> instructions;
  std::vector<int> written_inputs;
  std::vector<at::Tensor> literals;
  int made_tensors = 0;
  std::vector<Region> regions;
  int64_t arena_bytes = 0;
  std::vector<int> outputs;
  bool is_long = false;
  /// Keeps the kernels alive.
  std::vector<std::shared_ptr<const void>> code;
};

}  // namespace fusee::runtime
