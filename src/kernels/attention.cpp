#include "kernels/attention.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "kernels/attention_builder.h"
#include "kernels/attention_plan.h"

namespace fusee::kernels {
namespace {

using loops::Ref;
using scalar::Op;
using sym::Expr;

/// Each key of a dot tile takes a general register for its address.
constexpr int64_t kDotKeys = 8;
/// How far ahead the keys and values that are read in place are asked for.
constexpr int64_t kKeysAhead = 32;
constexpr double kHidden = -std::numeric_limits<double>::infinity();

class AttentionNest : AttentionBuilder {
 public:
  AttentionNest(const Attention& attention, const AttentionPlan& plan)
      : AttentionBuilder(attention.dtype, plan.lanes),
        attention_(attention),
        plan_(plan),
        rows_(plan.rows),
        q_(source(attention.q)),
        k_(source(attention.k)),
        v_(source(attention.v)),
        queries_(local(rows_.tile * attention.depth)),
        keys_(local(plan.chunk * attention.depth)),
        values_(local(plan.chunk * plan.padded_width)),
        scores_(local(rows_.tile * scores_pitch())),
        fadings_(local(rows_.tile)),
        maxima_(local(slots())),
        sums_(local(slots())),
        results_(local(slots() * plan.padded_width)) {}

  loops::Nest build() && {
    const Expr block = open_tasks();
    const Expr first_tile = rows_.first_tile(block);
    seen_by_block_ = seen_by(sym::min((first_tile + rows_.tiles_in(block)) * rows_.tile, rows_.size) - 1);
    start_ = open(sym::ceil_div(seen_by_block_, plan_.chunk)) * plan_.chunk;
    const Expr keys = sym::min(plan_.chunk, seen_by_block_ - start_);
    if (plan_.packs_keys) pack_keys(keys);
    if (plan_.packs_values) pack_values(keys);

    tile_ = open(rows_.tiles_in(block));
    row_ = rows_.start_of(first_tile + tile_);
    slot_ = has_one_chunk() ? 0 : tile_ * rows_.tile;
    const Expr left = seen_by(row(rows_.tile - 1)) - start_;
    const Expr count = sym::min(plan_.chunk, left);
    open_if_positive(left);
    pack_queries();
    plan_.packs_keys ? multiply_packed_keys(count) : multiply_keys_in_place(count);
    find_maxima();
    weigh(count);
    multiply_values(count);
    open_if_positive(plan_.chunk + 1 - left);
    finish();
    close(5);
    return std::move(builder_).finish();
  }

 private:
  using Element = std::function<Ref(const Expr& row, const Expr& column)>;

  bool has_one_chunk() const { return attention_.keys.bounds().hi <= plan_.chunk; }
  /// The rows whose running state is kept at once.
  int64_t slots() const { return (has_one_chunk() ? 1 : rows_.tiles_per_block) * rows_.tile; }
  int64_t scores_pitch() const { return divide_up(plan_.chunk, kDotKeys) * kDotKeys; }

  /// Gives the block of rows.
  Expr open_tasks() {
    batch_ = attention_.batch;
    if (!batch_.empty()) batch_.back() = sym::floor_div(batch_.back(), plan_.group);
    Expr task = builder_.open({.extent = sym::product(batch_) * rows_.blocks(), .threaded = plan_.threaded});
    const auto next = [&](const Expr& extent) {
      return sym::mod(std::exchange(task, sym::floor_div(task, extent)), extent);
    };
    const Expr block = next(rows_.blocks());
    for (size_t dim = batch_.size(); dim-- > 0;) batch_[dim] = next(batch_[dim]);
    return block;
  }

  sym::Exprs coordinates(const Expr& member, const Expr& position, const Expr& column) const {
    sym::Exprs all = batch_;
    if (!all.empty()) all.back() = all.back() * plan_.group + member;
    all.insert(all.end(), {position, column});
    return all;
  }
  sym::Exprs in_row(const Expr& row, const Expr& column) const {
    return coordinates(sym::mod(row, plan_.group), sym::floor_div(row, plan_.group), column);
  }
  /// `key` counts from the start of the chunk.
  sym::Exprs in_key(const Expr& key, const Expr& column) const { return coordinates(0, start_ + key, column); }

  /// Row i of the tile.
  Expr row(const Expr& i) const { return rows_.at(row_, i); }
  Expr seen_by(const Expr& row) const { return attention_.last_key.substitute(in_row(row, 0)) + 1; }
  Expr seen_in_chunk(const Expr& i) const { return sym::max(sym::min(plan_.chunk, seen_by(row(i)) - start_), 0); }

  /// Where the vector of keys from `first` is packed: in panels, each one tile wide and contiguous.
  Expr packed_key(const Expr& first, const Expr& d) const {
    return (sym::floor_div(first, plan_.key_tile) * attention_.depth + d) * plan_.key_tile +
           sym::mod(first, plan_.key_tile);
  }

  void pack_keys(const Expr& count) {
    const Expr vectors = sym::ceil_div(count, plan_.lanes);
    if (sym::mod(count, plan_.lanes) != 0)
      clear_vectors(keys_, packed_key((vectors - 1) * plan_.lanes, 0), attention_.depth, plan_.key_tile);
    // Neighbouring elements of the keys are loaded together, as tiles.
    const int64_t together = std::min<int64_t>(loops::kTileColumns, attention_.depth);
    const Expr first = open(vectors) * plan_.lanes;
    const Expr lane = open_lanes(sym::min(plan_.lanes, count - first));
    const Expr d = sym::min(open(divide_up(attention_.depth, together)) * together, attention_.depth - together);
    for (int64_t i = 0; i < together; ++i)
      builder_.store(keys_, packed_key(first, d + i) + lane, read(k_, in_key(first + lane, d + i)));
    close(3);
  }

  void pack_values(const Expr& count) {
    if (plan_.padded_width != attention_.width)
      clear_vectors(values_, 0, count * (plan_.padded_width / plan_.lanes), plan_.lanes);
    const Expr key = open(count);
    const Expr column = open_lanes(attention_.width);
    builder_.store(values_, key * plan_.padded_width + column, read(v_, in_key(key, column)));
    close(2);
  }

  void pack_queries() {
    const Expr i = open(rows_.tile);
    const Expr d = open_lanes(attention_.depth);
    builder_.store(queries_, i * attention_.depth + d, read(q_, in_row(row(i), d)));
    close(2);
  }

  /// A tile of `a @ b` in registers. `take` gets each vector of it.
  void multiply(int64_t columns, const Expr& depth, const Element& a, const Element& b,
                const std::function<void(int64_t i, const Expr& column, Ref sum)>& take) {
    const int64_t vectors = columns / plan_.lanes;
    const Expr lane = open_lanes(plan_.lanes);
    std::vector<Ref> sums(rows_.tile * vectors);
    for (Ref& sum : sums) sum = builder_.accumulator(Op::Add, attention_.dtype);
    const Expr k = open(depth);
    std::vector<Ref> right(vectors);
    for (int64_t j = 0; j < vectors; ++j) right[j] = b(k, j * plan_.lanes + lane);
    for (int64_t i = 0; i < rows_.tile; ++i) {
      const Ref left = a(i, k);
      for (int64_t j = 0; j < vectors; ++j) builder_.accumulate(sums[i * vectors + j], {left, right[j]});
    }
    close();
    for (int64_t n = 0; n < std::ssize(sums); ++n)
      take(n / vectors, n % vectors * plan_.lanes + lane, builder_.total(sums[n]));
    close();
  }

  /// Whole tiles, and then single vectors.
  void multiply_packed_keys(const Expr& count) {
    const Expr end = sym::ceil_div(count, plan_.lanes) * plan_.lanes;
    Expr done;
    for (const int64_t columns : {plan_.key_tile, plan_.lanes}) {
      const Expr tiles = sym::floor_div(end - done, columns);
      if (tiles == 0) continue;
      const Expr first = done + open(tiles) * columns;
      multiply(
          columns, attention_.depth,
          [&](const Expr& i, const Expr& d) { return load(queries_, i * attention_.depth + d); },
          [&](const Expr& d, const Expr& j) { return load(keys_, packed_key(first, d) + j); },
          [&](int64_t i, const Expr& j, Ref sum) { builder_.store(scores_, i * scores_pitch() + first + j, sum); });
      close();
      done = done + tiles * columns;
    }
  }

  /// With the lanes along the depth.
  void multiply_keys_in_place(const Expr& count) {
    const Expr first = open(sym::ceil_div(count, kDotKeys)) * kDotKeys;
    prefetch_row(k_, attention_.depth, in_key(first + open(kDotKeys) + kKeysAhead, 0));
    close();
    const Expr i = open(rows_.tile);
    std::vector<Ref> sums(kDotKeys);
    for (Ref& sum : sums) sum = builder_.accumulator(Op::Add, attention_.dtype);
    const Expr d = open_lanes(attention_.depth);
    const Ref query = load(queries_, i * attention_.depth + d);
    for (int64_t j = 0; j < kDotKeys; ++j)
      builder_.accumulate(sums[j], {query, read(k_, in_key(sym::min(first + j, count - 1), d))});
    close();
    const Expr j = builder_.open({.extent = kDotKeys, .lanes = kDotKeys});
    builder_.store(scores_, i * scores_pitch() + first + j, builder_.totals(sums));
    close(3);
  }

  Ref in_first_chunk(Ref first, Ref later) { return apply(Op::Select, {builder_.within(start_, 1), first, later}); }

  /// What is taken from the scores of a row, so that none overflows.
  Ref shift_for(Ref maximum) { return apply(Op::Select, {apply(Op::Eq, {maximum, real(kHidden)}), real(0), maximum}); }

  /// Adds a chunk's part to a running sum of row i.
  void carry(int buffer, const Expr& index, const Expr& i, Ref part) {
    builder_.store(buffer, index, in_first_chunk(part, apply(Op::Fma, {load(buffer, index), load(fadings_, i), part})));
  }

  void find_maxima() {
    const Expr i = open(rows_.tile);
    const Ref greatest = builder_.accumulator(Op::Max, attention_.dtype);
    const Expr j = open_lanes(seen_in_chunk(i));
    const Expr at = i * scores_pitch() + j;
    const Ref score = attention_.score(builder_, in_row(row(i), start_ + j), load(scores_, at));
    builder_.store(scores_, at, score);
    builder_.accumulate(greatest, {score});
    close();
    const Ref before = in_first_chunk(real(kHidden), load(maxima_, slot_ + i));
    const Ref maximum = apply(Op::Max, {before, builder_.total(greatest)});
    builder_.store(maxima_, slot_ + i, maximum);
    builder_.store(fadings_, i, apply(Op::Exp, {apply(Op::Sub, {before, shift_for(maximum)})}));
    close();
  }

  /// Row i of the tile asks for a query of the next tile, and a key and a value of the next chunk or head.
  void prefetch_for_packing(const Expr& i) {
    prefetch_row(q_, attention_.depth, in_row(row_ + rows_.tile + i, 0));
    const Expr goes_on = sym::max(sym::min(seen_by_block_ - start_ - plan_.chunk, 1), 0);
    const Expr key = goes_on * (start_ + plan_.chunk) + sym::min(tile_ * rows_.tile + i, plan_.chunk - 1);
    const sym::Exprs at = coordinates((1 - goes_on) * plan_.group, key, 0);
    prefetch_row(k_, attention_.depth, at);
    prefetch_row(v_, attention_.width, at);
  }

  /// The keys that another row of the tile sees, and this one does not, get no weight.
  void weigh(const Expr& count) {
    const Expr end = sym::ceil_div(count, plan_.lanes) * plan_.lanes;
    const Expr i = open(rows_.tile);
    if (plan_.packs_keys) prefetch_for_packing(i);
    const Ref shift = shift_for(load(maxima_, slot_ + i));
    const Ref sum = builder_.accumulator(Op::Add, attention_.dtype);
    const Expr j = open_lanes(end);
    const Expr at = i * scores_pitch() + j;
    Ref weight = apply(Op::Exp, {apply(Op::Sub, {load(scores_, at), shift})});
    if (seen_in_chunk(i) != end) {
      const auto narrow = [&](const Expr& index) { return builder_.index(index, scalar::DType::I32); };
      weight = apply(Op::Select, {apply(Op::Lt, {narrow(j), narrow(seen_in_chunk(i))}), weight, real(0)});
    }
    builder_.store(scores_, at, weight);
    builder_.accumulate(sum, {weight});
    close();
    carry(sums_, slot_ + i, i, builder_.total(sum));
    close();
  }

  void multiply_values(const Expr& count) {
    if (attention_.gives_log_sum) return;
    const int64_t pitch = plan_.padded_width;
    const Expr first = open(pitch / plan_.value_tile) * plan_.value_tile;
    multiply(
        plan_.value_tile, count,
        [&](const Expr& i, const Expr& key) { return load(scores_, i * scores_pitch() + key); },
        [&](const Expr& key, const Expr& j) {
          if (plan_.packs_values) return load(values_, key * pitch + first + j);
          prefetch(v_, in_key(key + kKeysAhead, first + j));
          return read(v_, in_key(key, first + j));
        },
        [&](int64_t i, const Expr& j, Ref sum) { carry(results_, (slot_ + i) * pitch + first + j, i, sum); });
    close();
  }

  void finish() {
    const Expr i = open(rows_.width_from(row_));
    const Ref sum = load(sums_, slot_ + i);
    const auto unless_masked = [&](Ref value, double otherwise) {
      return apply(Op::Select, {apply(Op::Eq, {sum, real(0)}), real(otherwise), value});
    };
    if (attention_.gives_log_sum) {
      const Ref log_sum = apply(Op::Add, {load(maxima_, slot_ + i), apply(Op::Log, {sum})});
      attention_.epilogue(builder_, in_row(row_ + i, 0), unless_masked(log_sum, 0));
    } else {
      const Ref share = unless_masked(apply(Op::Div, {real(1), sum}), attention_.masked_weight);
      const Expr j = open_lanes(attention_.width);
      const Ref result = apply(Op::Mul, {load(results_, (slot_ + i) * plan_.padded_width + j), share});
      attention_.epilogue(builder_, in_row(row_ + i, j), result);
      close();
    }
    close();
  }

  const Attention& attention_;
  const AttentionPlan& plan_;
  const Cut& rows_;
  Source q_;
  Source k_;
  Source v_;

  // On the stack: a tile's queries, a chunk's keys and values, and a tile's scores, which become its weights.
  int queries_;
  int keys_;
  int values_;
  int scores_;
  /// For each row of the tile, the factor by which this chunk scales the sums of the earlier ones.
  int fadings_;
  // For each slot.
  int maxima_;
  int sums_;
  int results_;

  sym::Exprs batch_;
  Expr seen_by_block_;
  /// The first key of the chunk.
  Expr start_;
  /// The number of the tile in its block, and its first row and slot.
  Expr tile_;
  Expr row_;
  Expr slot_;
};

}  // namespace

loops::Nest build(const Attention& attention, const loops::Target& target, sym::Scope* scope) {
  const AttentionPlan plan(attention, target, scope);
  return AttentionNest(attention, plan).build();
}

}  // namespace fusee::kernels
