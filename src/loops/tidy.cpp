#include "loops/tidy.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "loops/group_accesses.h"

namespace fusee::loops {
namespace {

/// One backward sweep is enough: nothing is read before it is made.
std::vector<bool> find_live(const Nest& nest) {
  std::vector<bool> live(nest.instructions.size());
  std::vector<bool> loaded(nest.buffers.size());
  std::unordered_set<int64_t> symbols;
  const auto use_symbol = [&](const sym::Atom& atom) { symbols.insert(atom.id); };
  for (Ref ref = static_cast<Ref>(live.size()) - 1; ref >= 0; --ref) {
    const Instruction& instruction = nest.instructions[ref];
    switch (instruction.kind) {
      case Instruction::Kind::Store:
        live[ref] = nest.buffers[instruction.number].space == Buffer::Space::Argument || loaded[instruction.number];
        break;
      case Instruction::Kind::Accumulate: live[ref] = live[instruction.operands[0]]; break;
      case Instruction::Kind::Bind: live[ref] = symbols.contains(instruction.number); break;
      case Instruction::Kind::Loop: nest.loops[instruction.number].extent.for_each_atom(use_symbol); break;
      case Instruction::Kind::Prefetch:
      case Instruction::Kind::Vacate:
      case Instruction::Kind::Require: live[ref] = true; break;
      default: break;
    }
    if (!live[ref]) continue;
    for (const Ref operand : instruction.operands) live[operand] = true;
    instruction.index.for_each_atom(use_symbol);
    if (instruction.kind == Instruction::Kind::Load) loaded[instruction.number] = true;
  }
  return live;
}

void prune(Nest& nest, std::vector<Ref>& body, const std::vector<bool>& live) {
  std::erase_if(body, [&](Ref ref) {
    const Instruction& instruction = nest.instructions[ref];
    if (instruction.kind != Instruction::Kind::Loop) return !live[ref];
    std::vector<Ref>& inner = nest.loops[instruction.number].body;
    prune(nest, inner, live);
    return inner.empty();
  });
}

std::vector<std::vector<Instruction*>> accesses_by_buffer(Nest& nest) {
  std::vector<std::vector<Instruction*>> accesses(nest.buffers.size());
  const auto collect = [&](const std::vector<Ref>& body) {
    for (const Ref ref : body) {
      Instruction& instruction = nest.instructions[ref];
      if (instruction.is_access()) accesses[instruction.number].push_back(&instruction);
    }
  };
  collect(nest.body);
  for (const Loop& loop : nest.loops) collect(loop.body);
  return accesses;
}

void rebase(Buffer& buffer, const std::vector<Instruction*>& accesses) {
  const scalar::DType dtype = accesses.front()->dtype;
  const int64_t offset = accesses.front()->index.offset();
  if (!std::ranges::all_of(accesses, [&](const Instruction* access) { return access->dtype == dtype; })) return;
  for (Instruction* access : accesses) access->index = access->index - offset;
  buffer.offset += offset * size_of(dtype);
}

void compact_buffers(Nest& nest) {
  const std::vector<std::vector<Instruction*>> accesses = accesses_by_buffer(nest);
  std::vector<Buffer> used;
  for (size_t i = 0; i < accesses.size(); ++i) {
    if (accesses[i].empty()) continue;
    for (Instruction* access : accesses[i]) access->number = static_cast<int64_t>(used.size());
    Buffer& buffer = used.emplace_back(nest.buffers[i]);
    if (buffer.space != Buffer::Space::Local) rebase(buffer, accesses[i]);
  }
  nest.buffers = std::move(used);
}

void list_parameters(Nest& nest, const std::vector<Ref>& body) {
  const auto note = [&](const sym::Atom& atom) {
    if (atom.kind != sym::Atom::Kind::Parameter) return;
    if (std::ranges::count(nest.parameters, atom.parameter, &sym::Expr::as_parameter) > 0) return;
    nest.parameters.push_back(sym::Expr::parameter(atom.parameter, atom.bounds));
  };
  for (const Ref ref : body) {
    const Instruction& instruction = nest.instructions[ref];
    instruction.index.for_each_atom(note);
    if (instruction.kind != Instruction::Kind::Loop) continue;
    nest.loops[instruction.number].extent.for_each_atom(note);
    list_parameters(nest, nest.loops[instruction.number].body);
  }
}

}  // namespace

Nest tidy(Nest nest) {
  prune(nest, nest.body, find_live(nest));
  group_accesses(nest);
  compact_buffers(nest);
  list_parameters(nest, nest.body);
  return nest;
}

}  // namespace fusee::loops
