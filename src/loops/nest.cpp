#include "loops/nest.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <sstream>

namespace fusee::loops {
namespace {

class NestPrinter {
 public:
  explicit NestPrinter(const Nest& nest) : nest_(nest) { out_.precision(std::numeric_limits<double>::max_digits10); }

  std::string text() {
    for (size_t i = 0; i < nest_.buffers.size(); ++i) {
      const Buffer& buffer = nest_.buffers[i];
      if (buffer.space == Buffer::Space::Local) {
        out_ << "local b" << i << ": " << buffer.local_bytes << " bytes\n";
      } else {
        out_ << "argument b" << i << '\n';
      }
    }
    block(nest_.body, 0);
    return out_.str();
  }

 private:
  void block(const std::vector<Ref>& body, int depth) {
    for (const Ref ref : body) {
      const Instruction& instruction = nest_.instructions[ref];
      out_ << std::string(2 * static_cast<size_t>(depth), ' ');
      if (instruction.kind == Instruction::Kind::Loop) {
        loop(nest_.loops[instruction.number], depth);
        continue;
      }
      out_ << '%' << ref << ": " << name_of(instruction.dtype) << " = ";
      operation(instruction);
      for (const Ref operand : instruction.operands) out_ << " %" << operand;
      out_ << '\n';
    }
  }

  void loop(const Loop& loop, int depth) {
    out_ << "for symbol " << loop.symbol << " < " << loop.extent;
    if (loop.lanes > 1) out_ << ", " << loop.lanes << (loop.tail == Loop::Tail::Shifted ? " shifted" : "") << " lanes";
    out_ << (loop.threaded ? ", threaded:\n" : ":\n");
    block(loop.body, depth + 1);
  }

  void operation(const Instruction& instruction) {
    using Kind = Instruction::Kind;
    const std::string_view op = info(instruction.op).name;
    const int64_t number = instruction.number;
    switch (instruction.kind) {
      case Kind::Constant: is_float(instruction.dtype) ? out_ << std::bit_cast<double>(number) : out_ << number; break;
      case Kind::Index: out_ << "index " << instruction.index; break;
      case Kind::Bind: out_ << "bind symbol " << number; break;
      case Kind::Compute: out_ << op; break;
      case Kind::Load: out_ << "load b" << number << '[' << instruction.index << ']'; break;
      case Kind::Prefetch: out_ << "prefetch b" << number << '[' << instruction.index << ']'; break;
      case Kind::Tile: out_ << "tile b" << number << '[' << instruction.index << ']'; break;
      case Kind::Column: out_ << "column " << number << " of"; break;
      case Kind::Store:
        out_ << (instruction.op == scalar::Op::Cast ? "store" : op) << " to b" << number << '[' << instruction.index
             << ']';
        break;
      case Kind::Accumulator: out_ << "accumulator " << op << " in " << number << " lanes"; break;
      case Kind::Accumulate: out_ << "accumulate"; break;
      case Kind::Total: out_ << "total"; break;
      case Kind::Totals: out_ << "totals"; break;
      case Kind::Require: out_ << "flag " << number << " unless"; break;
      case Kind::Vacate: out_ << "vacate"; break;
      case Kind::Loop: break;
    }
  }

  const Nest& nest_;
  std::ostringstream out_;
};

}  // namespace

sym::Expr Nest::tasks() const {
  const auto found = std::ranges::find_if(loops, &Loop::threaded);
  return found == loops.end() ? 1 : sym::ceil_div(found->extent, found->lanes);
}

bool Nest::raises_flags() const {
  return std::ranges::find(instructions, Instruction::Kind::Require, &Instruction::kind) != instructions.end();
}

std::string print(const Nest& nest) { return NestPrinter(nest).text(); }

}  // namespace fusee::loops
