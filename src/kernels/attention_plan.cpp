#include "kernels/attention_plan.h"

#include <algorithm>
#include <bit>

namespace fusee::kernels {
namespace {

using sym::Expr;

constexpr int64_t kMaxTileRows = 6;
constexpr int64_t kMinTileRows = 4;
constexpr int64_t kMaxTileVectors = 8;
/// Up to here, totalling the lanes of each score costs less than transposing the keys.
constexpr int64_t kFewQueries = 8;
constexpr int64_t kMaxChunk = 256;
/// These stay in the second cache.
constexpr int64_t kMaxChunkBytes = 128 << 10;
constexpr int64_t kMaxBlockBytes = 128 << 10;
constexpr int64_t kBlocksPerThread = 3;
/// The gradients of a chunk are loaded and stored once for this many rows. More would push those out of the first
/// cache.
constexpr int64_t kGradientBlockRows = 48;
constexpr int64_t kMaxGradientTile = 8;
/// In vector instructions, for each vector of scores.
constexpr int64_t kSoftmaxCost = 24;

/// The most heads that are seen to read the same keys and values, and that leave each thread a task.
int64_t heads_in_group(const Attention& attention, int threads) {
  if (attention.batch.empty()) return 1;
  const int axis = static_cast<int>(attention.batch.size()) - 1;
  const Expr& heads = attention.batch.back();
  int64_t group = heads.is_constant() ? heads.value() : 1;
  attention.k.address.for_each_atom([&](const sym::Atom& atom) {
    const bool divides_head = atom.kind == sym::Atom::Kind::FloorDiv && atom.lhs == Expr::index(axis, heads);
    if (divides_head && atom.rhs.is_constant()) group = atom.rhs.value();
  });
  const int member = axis + 3;
  const Expr head = Expr::index(axis, sym::floor_div(heads, group)) * group + Expr::index(member, group);
  const auto is_shared = [&](const Expr& address) {
    return !address.substitute([&](int id) { return id == axis ? std::optional(head) : std::nullopt; })
                .depends_on(member);
  };
  const bool is_group = sym::mod(heads, group) == 0 && is_shared(attention.k.address) && is_shared(attention.v.address);
  return is_group && sym::product(attention.batch).estimate() >= group * threads ? group : 1;
}

/// A step of decoding is worth a program of its own.
Expr query_count(const Attention& attention, sym::Scope* scope) {
  return !attention.queries.is_constant() && scope->at_most(attention.queries, 1) ? 1 : attention.queries;
}

/// The spare rows of the last tile are wasted, and each tile costs about half a row more than it has.
int64_t rows_in_tile(const Cut& rows) {
  if (!rows.size.is_constant()) return kMaxTileRows;
  if (rows.planned <= kMaxTileRows) return rows.planned;
  const auto work = [&](int64_t tile) { return divide_up(rows.planned, tile) * (2 * tile + 1); };
  int64_t best = kMaxTileRows;
  for (int64_t tile = kMinTileRows; tile < kMaxTileRows; ++tile) {
    if (work(tile) < work(best)) best = tile;
  }
  return best;
}

/// The size of each of as few even parts as there can be.
int64_t even_part(int64_t whole, int64_t most) { return divide_up(whole, divide_up(whole, most)); }

PackedRow packed_row(int64_t length, int64_t lanes, int64_t most_vectors) {
  const int64_t tile = even_part(divide_up(length, lanes), most_vectors) * lanes;
  return {length, tile, divide_up(length, tile) * tile};
}

}  // namespace

AttentionPlan::AttentionPlan(const Attention& attention, int64_t heads, const Expr& queries,
                             const loops::Target& target)
    : lanes(target.vector_bytes / size_of(attention.dtype)),
      group(heads),
      rows(queries * group),
      threaded(cost(attention, target) >= 2 * loops::kMinCostPerThread ||
               !(sym::product(attention.batch) * attention.queries * attention.keys).is_constant()) {
  rows.may_overlap = false;
  rows.tile = rows_in_tile(rows);
  const int64_t most_vectors = std::min(kMaxTileVectors, (target.vector_registers - 2) / (rows.tile + 1));
  const int64_t most_keys = attention.keys.bounds().hi;
  key_tile = std::min(most_vectors, divide_up(std::min(most_keys, kMaxChunk), lanes)) * lanes;
  key_row = packed_row(attention.depth, lanes, most_vectors);
  value_row = packed_row(attention.width, lanes, most_vectors);

  const int64_t bytes_per_key = size_of(attention.dtype) * (attention.depth + value_row.pitch);
  const int64_t tiles = divide_up(std::min(kMaxChunk, kMaxChunkBytes / bytes_per_key), key_tile);
  chunk = key_tile * (attention.keys.is_constant() ? even_part(divide_up(most_keys, key_tile), tiles) : tiles);
}

AttentionPlan AttentionPlan::forward(const Attention& attention, const loops::Target& target, sym::Scope* scope) {
  AttentionPlan plan(attention, heads_in_group(attention, target.threads), query_count(attention, scope), target);
  Cut& rows = plan.rows;
  const int column = static_cast<int>(attention.batch.size()) + 1;
  plan.packs_keys = rows.planned > kFewQueries || attention.k.address.stride(column) != 1;
  plan.packs_values = rows.planned > kFewQueries || plan.value_row.pitch != attention.width;

  rows.tiles_per_block = divide_up(kMaxBlockBytes / size_of(attention.dtype) / plan.value_row.pitch, rows.tile);
  if (rows.size.is_constant()) rows.cut_into(1);
  if (plan.threaded && target.threads > 1 && !attention.sequences) {
    const int64_t batches = sym::product(attention.batch).estimate() / plan.group;
    const bool is_even = batches % target.threads == 0 || batches >= 3 * kBlocksPerThread * target.threads;
    if (!is_even) rows.cut_into(batches >= target.threads ? 2 : divide_up(kBlocksPerThread * target.threads, batches));
  }
  return plan;
}

AttentionPlan AttentionPlan::backward(const Attention& attention, int64_t group, const loops::Target& target) {
  AttentionPlan plan(attention, group, attention.queries, target);
  plan.rows.limit_block(kGradientBlockRows / plan.rows.tile);
  const int64_t vectors = std::max(plan.key_row.tile, plan.value_row.tile) / plan.lanes;
  const int64_t fitting = std::min({(target.vector_registers - 2) / vectors - 1, kMaxGradientTile, plan.lanes});
  plan.gradient_tile = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(fitting, 1))));
  return plan;
}

double cost(const Attention& attention, const loops::Target& target) {
  const int64_t sequences = attention.sequences ? attention.sequences->count.estimate() : 1;
  const auto pairs = static_cast<double>(sym::product(attention.batch).estimate()) *
                     static_cast<double>((attention.queries.estimate() + 1) *
                                         divide_up(attention.keys.estimate(), std::max<int64_t>(sequences, 1)));
  return pairs * static_cast<double>(attention.depth + attention.width + kSoftmaxCost) * size_of(attention.dtype) /
         target.vector_bytes;
}

}  // namespace fusee::kernels
