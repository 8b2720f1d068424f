#include "loops/tidy.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_set>
#include <utility>

namespace fusee::loops {
namespace {

bool is_access(const Instruction& instruction) {
  return instruction.kind == Instruction::Kind::Load || instruction.kind == Instruction::Kind::Store;
}

/// One backward sweep is enough: nothing is read before it is made.
std::vector<bool> find_live(const Nest& nest) {
  std::vector<bool> live(nest.instructions.size());
  std::vector<bool> loaded(nest.buffers.size());
  std::unordered_set<int64_t> symbols;
  for (Ref ref = static_cast<Ref>(live.size()) - 1; ref >= 0; --ref) {
    const Instruction& instruction = nest.instructions[ref];
    switch (instruction.kind) {
      case Instruction::Kind::Store:
        live[ref] = nest.buffers[instruction.number].space == Buffer::Space::Argument || loaded[instruction.number];
        break;
      case Instruction::Kind::Accumulate: live[ref] = live[instruction.operands[0]]; break;
      case Instruction::Kind::Bind: live[ref] = symbols.contains(instruction.number); break;
      case Instruction::Kind::Require: live[ref] = true; break;
      default: break;
    }
    if (!live[ref]) continue;
    for (const Ref operand : instruction.operands) live[operand] = true;
    instruction.index.for_each_atom([&](const sym::Atom& atom) { symbols.insert(atom.id); });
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

/// Stores to one buffer with the same stride from lane to lane, by their offsets, waiting for the rest of their group.
using WaitingStores = std::map<int64_t, Ref>;

/// Whether `access` touches none of the elements of `waiting`, in any lane.
bool falls_between(const Nest& nest, const WaitingStores& waiting, const Instruction& access, int64_t stride) {
  return std::ranges::all_of(std::views::values(waiting), [&](Ref ref) {
    const Instruction& store = nest.instructions[ref];
    const sym::Expr distance = access.index - store.index;
    return store.dtype == access.dtype && distance.is_constant() && distance != 0 &&
           std::abs(distance.value()) < stride;
  });
}

/// An unrolled short dimension leaves n stores of stride n. As one, they are a shuffle and a contiguous store.
void interleave_stores(Nest& nest, Loop& loop) {
  std::map<int64_t, WaitingStores> waiting;
  std::unordered_set<Ref> joined;
  for (const Ref ref : loop.body) {
    Instruction& access = nest.instructions[ref];
    if (access.kind == Instruction::Kind::Loop) waiting.clear();
    if (!is_access(access)) continue;
    WaitingStores& group = waiting[access.number];
    const int64_t stride = access.index.stride(loop.symbol).value_or(0);
    if (!falls_between(nest, group, access, stride)) group.clear();
    if (access.kind != Instruction::Kind::Store) continue;
    if (access.op != scalar::Op::Cast || stride < 2) continue;
    group.emplace(access.index.offset(), ref);
    if (std::cmp_less(group.size(), stride)) continue;

    std::vector<Ref> values;
    for (const Ref store : std::views::values(group)) {
      values.push_back(nest.instructions[store].operands[0]);
      if (store != ref) joined.insert(store);
    }
    access.index = nest.instructions[group.begin()->second].index;
    access.operands = std::move(values);
    group.clear();
  }
  std::erase_if(loop.body, [&](Ref ref) { return joined.contains(ref); });
}

std::vector<std::vector<Instruction*>> accesses_by_buffer(Nest& nest) {
  std::vector<std::vector<Instruction*>> accesses(nest.buffers.size());
  const auto collect = [&](const std::vector<Ref>& body) {
    for (const Ref ref : body) {
      Instruction& instruction = nest.instructions[ref];
      if (is_access(instruction)) accesses[instruction.number].push_back(&instruction);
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

}  // namespace

Nest tidy(Nest nest) {
  prune(nest, nest.body, find_live(nest));
  for (Loop& loop : nest.loops) {
    if (loop.lanes > 1) interleave_stores(nest, loop);
  }
  compact_buffers(nest);
  return nest;
}

}  // namespace fusee::loops
