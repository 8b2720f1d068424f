#include "loops/group_accesses.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "loops/builder.h"
#include "loops/target.h"

namespace fusee::loops {
namespace {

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

void interleave_stores(Nest& nest, Loop& loop, int symbol) {
  std::map<int64_t, WaitingStores> waiting;
  std::unordered_set<Ref> joined;
  for (const Ref ref : loop.body) {
    Instruction& access = nest.instructions[ref];
    if (access.kind == Instruction::Kind::Loop) waiting.clear();
    if (!access.is_access()) continue;
    WaitingStores& group = waiting[access.number];
    const int64_t stride = access.index.stride(symbol).value_or(0);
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

bool is_plain_gather(const Nest& nest, const Instruction& load, int symbol) {
  if (load.kind != Instruction::Kind::Load || !load.operands.empty() || nest.buffers[load.number].written) return false;
  bool is_indirect = false;
  load.index.for_each_atom([&](const sym::Atom& atom) { is_indirect |= atom.id >= Builder::kFirstBoundSymbol; });
  const sym::Expr stride = load.index.slope(symbol).value_or(0);
  return !is_indirect && (!stride.is_constant() || stride.value() > kMaxShuffledStride);
}

void load_tiles(Nest& nest, Loop& loop, int symbol) {
  std::map<std::pair<int64_t, scalar::DType>, std::unordered_map<sym::Expr, Ref>> gathers;
  for (const Ref ref : loop.body) {
    const Instruction& load = nest.instructions[ref];
    if (is_plain_gather(nest, load, symbol)) gathers[{load.number, load.dtype}].emplace(load.index, ref);
  }
  std::vector<Ref> body;
  for (const Ref ref : loop.body) {
    Instruction tile = nest.instructions[ref];
    auto* unclaimed = is_plain_gather(nest, tile, symbol) ? &gathers[{tile.number, tile.dtype}] : nullptr;
    const auto has_column = [&](int column) { return unclaimed->contains(tile.index + column); };
    if (unclaimed != nullptr && std::ranges::all_of(std::views::iota(0, kTileColumns), has_column)) {
      body.push_back(static_cast<Ref>(nest.instructions.size()));
      for (int column = 0; column < kTileColumns; ++column) {
        nest.instructions[unclaimed->extract(tile.index + column).mapped()] = {
            .kind = Instruction::Kind::Column, .dtype = tile.dtype, .operands = {body.back()}, .number = column};
      }
      tile.kind = Instruction::Kind::Tile;
      nest.instructions.push_back(std::move(tile));
    } else if (unclaimed != nullptr) {
      unclaimed->erase(tile.index);
    }
    body.push_back(ref);
  }
  loop.body = std::move(body);
}

/// `symbol` is that of the enclosing vector loop, or -1.
void group_within(Nest& nest, const std::vector<Ref>& body, int symbol) {
  for (const Ref ref : body) {
    if (nest.instructions[ref].kind != Instruction::Kind::Loop) continue;
    Loop& loop = nest.loops[nest.instructions[ref].number];
    const int along = loop.lanes > 1 ? loop.symbol : symbol;
    if (along >= 0) {
      interleave_stores(nest, loop, along);
      load_tiles(nest, loop, along);
    }
    group_within(nest, loop.body, along);
  }
}

}  // namespace

void group_accesses(Nest& nest) { group_within(nest, nest.body, -1); }

}  // namespace fusee::loops
