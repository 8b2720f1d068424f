#include "loops/fingerprint.h"

#include <algorithm>

namespace fusee::loops {
namespace {

/// Each list is written after its length, so that the bytes can be read in one way only.
class Fingerprinter {
 public:
  explicit Fingerprinter(const Nest& nest) : nest_(nest) {
    for (const sym::Expr& parameter : nest.parameters) parameters_.push_back(parameter.as_parameter().value());
  }

  std::string run() && {
    add(nest_.buffers.size(), nest_.parameters.size());
    for (const Buffer& buffer : nest_.buffers) add(buffer.space == Buffer::Space::Local, buffer.local_bytes);
    add_body(nest_.body);
    return std::move(bytes_);
  }

 private:
  template <class... Numbers>
  void add(Numbers... numbers) {
    (bytes_.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  }

  void add_body(const std::vector<Ref>& body) {
    add(body.size());
    for (const Ref ref : body) {
      const Instruction& instruction = nest_.instructions[ref];
      add(ref, instruction.kind, instruction.dtype, instruction.op, instruction.number, instruction.operands.size());
      for (const Ref operand : instruction.operands) add(operand);
      add_expr(instruction.index);
      if (instruction.kind != Instruction::Kind::Loop) continue;
      const Loop& loop = nest_.loops[instruction.number];
      add(loop.symbol, loop.lanes, loop.tail, loop.threaded);
      add_expr(loop.extent);
      add_body(loop.body);
    }
  }

  void add_expr(const sym::Expr& expr) {
    add(expr.offset(), expr.terms().size());
    for (const auto& [coefficient, atom] : expr.terms()) {
      add(coefficient, atom->kind, atom->id, atom->bounds.lo, atom->bounds.hi);
      if (atom->kind == sym::Atom::Kind::Parameter) {
        add(place_of(atom->parameter));
      } else if (atom->is_leaf()) {
        add_expr(atom->extent);
      } else {
        add_expr(atom->lhs);
        add_expr(atom->rhs);
      }
    }
  }

  /// One that only bounds a symbol is no argument, and is placed after those.
  ptrdiff_t place_of(int parameter) {
    const ptrdiff_t place = std::ranges::find(parameters_, parameter) - parameters_.begin();
    if (place == std::ssize(parameters_)) parameters_.push_back(parameter);
    return place;
  }

  const Nest& nest_;
  std::vector<int> parameters_;
  std::string bytes_;
};

}  // namespace

std::string fingerprint(const Nest& nest) { return Fingerprinter(nest).run(); }

}  // namespace fusee::loops
