// Builds a loop nest. As each instruction is made it is folded, shared with its equal, and placed in the outermost
// loop that has its operands, so that the code generator needs no optimiser.
#pragma once

#include <c10/util/flat_hash_map.h>

#include <optional>

#include "loops/nest.h"
#include "sym/number.h"

namespace fusee::loops {

class Builder {
 public:
  /// Loops get the symbols 0, 1, 2, ... in the order in which they open. Those of `bind` start here.
  static constexpr int kFirstBoundSymbol = 1'000'000;

  /// Loads from a buffer that is `written` stay where they are made.
  int add_buffer(Buffer buffer);
  /// The argument with this tag. The first call for a tag adds it.
  int argument(int tag, bool written = false);

  /// Gives the loop's symbol.
  sym::Expr open(Loop loop);
  void close();
  /// Whether the loop that holds `ref` is still open.
  bool is_visible(Ref ref) const;

  Ref integer(scalar::DType dtype, int64_t value);
  /// For float32 and float64.
  Ref real(scalar::DType dtype, double value);
  Ref identity(scalar::Op reduction, scalar::DType dtype);
  Ref index(const sym::Expr& expr, scalar::DType dtype = scalar::DType::I64);
  /// Whether `0 <= expr < extent`.
  Ref within(const sym::Expr& expr, const sym::Expr& extent);
  /// A symbol with the value of an int64, clamped to the values that the symbol `like` has.
  sym::Expr bind(Ref value, const sym::Atom& like);
  /// The number whose word is a parameter, as an int64 or a float64.
  Ref number(const sym::Number& number);

  Ref compute(scalar::Op op, scalar::DType dtype, std::vector<Ref> operands);
  Ref cast(Ref value, scalar::DType dtype) { return compute(scalar::Op::Cast, dtype, {value}); }
  /// The conjunction of two conditions, either of which may be kNoRef for "always".
  Ref both(Ref a, Ref b);
  /// The value of a condition, if it is a constant.
  std::optional<bool> known(Ref condition) const;
  scalar::DType dtype(Ref ref) const { return nest_.instructions[ref].dtype; }

  Ref load(int buffer, scalar::DType dtype, const sym::Expr& index, Ref mask = kNoRef);
  void prefetch(int buffer, scalar::DType dtype, const sym::Expr& index);
  void store(int buffer, const sym::Expr& index, Ref value, scalar::Op combine = scalar::Op::Cast);
  void require(Ref condition, Flag otherwise);

  void vacate_registers() { pin({.kind = Instruction::Kind::Vacate}); }
  Ref accumulator(scalar::Op reduction, scalar::DType dtype);
  /// Takes in one value, or the product of two.
  void accumulate(Ref accumulator, std::vector<Ref> factors);
  Ref total(Ref accumulator);
  Ref totals(std::vector<Ref> accumulators);

  /// Everything made so far, used or not.
  const Nest& nest() const { return nest_; }
  /// Gives the nest, tidied.
  Nest finish() &&;

 private:
  /// A loop, at its depth among the open ones. The kernel's own body is loop -1, at depth 0.
  struct Scope {
    int depth = 0;
    int loop = -1;
  };

  Ref append(Instruction instruction, Scope scope);
  Ref pin(Instruction instruction) { return append(std::move(instruction), open_.back()); }
  Ref hoist(Instruction instruction);
  Ref is_negative(const sym::Expr& expr);
  int lanes() const;

  Nest nest_;
  std::vector<Scope> open_{Scope{}};
  std::vector<Scope> scopes_;
  ska::flat_hash_map<int, int> arguments_;
  ska::flat_hash_map<int, Scope> symbol_scopes_;
  /// The hoisted instructions by their hashes. One whose hash is taken goes under the next that is free.
  ska::flat_hash_map<size_t, Ref> shared_;
  ska::flat_hash_map<Ref, int> bound_symbols_;
};

}  // namespace fusee::loops
