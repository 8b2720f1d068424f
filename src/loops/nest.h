// A kernel as a nest of loops over scalar instructions, in SSA form.
//
// A loop with several lanes runs that many iterations at once; at most one such loop encloses any instruction. What
// depends on its symbol is then a vector and all else stays a scalar, so one body serves any number of lanes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "loops/kernel.h"
#include "scalar/dtype.h"
#include "scalar/op.h"
#include "sym/expr.h"

namespace fusee::loops {

/// An instruction, and the value that it gives.
using Ref = int32_t;
inline constexpr Ref kNoRef = -1;

struct Buffer {
  enum class Space : uint8_t {
    Argument,   ///< Passed to the kernel.
    Temporary,  ///< Passed too, but nothing reads it afterwards: it vanishes unless the kernel itself loads from it.
    Local,      ///< On the stack of each thread.
  };

  Space space = Space::Argument;
  bool written = false;
  int64_t local_bytes = 0;
  /// The builder's own name for the memory, and the byte at which the kernel wants its pointer. They are no part of
  /// the code, so kernels that differ only in where they work are one.
  int tag = -1;
  int64_t offset = 0;
};

struct Loop {
  /// What happens when the lanes do not divide the extent.
  enum class Tail : uint8_t {
    Masked,   ///< One more step, with the spare lanes off.
    Shifted,  ///< The last step overlaps the one before. It saves a copy of the body, which must be idempotent.
  };

  sym::Expr extent;  ///< At least one, unless the loop has one lane and all that is hoisted out of it is safe.
  int lanes = 1;     ///< A power of two.
  Tail tail = Tail::Masked;
  bool threaded = false;  ///< Its steps are the kernel's tasks. For the outermost loop only.

  int symbol = -1;
  std::vector<Ref> body;
};

struct Instruction {
  enum class Kind : uint8_t {
    Constant,     ///< `number`: an integer, or the bits of a double.
    Index,        ///< The value of `index`.
    Bind,         ///< (value): gives symbol `number` its value.
    Compute,      ///< `op` on the operands.
    Load,         ///< () or (mask): element `index` of buffer `number`. Anything, and no access, where masked off.
    Prefetch,     ///< Asks for element `index` of buffer `number`, in lane 0. It may lie outside the buffer.
    Tile,         ///< The kTileColumns elements from `index` of buffer `number`, in each lane.
    Column,       ///< (tile): element `number` of each lane.
    Store,        ///< (values...): to consecutive elements from `index`, lane after lane. `op` combines, unless Cast.
    Accumulator,  ///< (start): a running `op`, in `number` lanes.
    Accumulate,   ///< (accumulator, x), or (accumulator, x, y) to add x * y with one rounding.
    Total,        ///< (accumulator): its value, its lanes combined unless this stands in a vector loop.
    Totals,       ///< (accumulators...), one per lane: lane i gets the total of accumulator i.
    Require,      ///< (condition): raises the Flag `number` where it is false.
    Vacate,       ///< No vector stays in a register past here, so that a tile that follows has them all.
    Loop,         ///< Runs loop `number`.
  };

  Kind kind = Kind::Constant;
  scalar::DType dtype = scalar::DType::Bool;
  scalar::Op op = scalar::Op::Cast;
  std::vector<Ref> operands;
  sym::Expr index;
  int64_t number = 0;

  bool is_access() const {
    return kind == Kind::Load || kind == Kind::Prefetch || kind == Kind::Tile || kind == Kind::Store;
  }
  bool operator==(const Instruction&) const = default;
};

struct Nest {
  /// The kernel's arguments are those that are not local, in order.
  std::vector<Buffer> buffers;
  /// Those that the code reads. Their words follow the buffers among the arguments.
  sym::Exprs parameters;
  std::vector<Instruction> instructions;
  std::vector<Loop> loops;
  std::vector<Ref> body;

  /// The steps of the threaded loop; one if there is none.
  sym::Expr tasks() const;
  bool raises_flags() const;
};

std::string print(const Nest& nest);

}  // namespace fusee::loops
