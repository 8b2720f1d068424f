#include "kernels/attention.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "kernels/attention_builder.h"
#include "kernels/attention_plan.h"
#include "support/torch_version.h"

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
  AttentionNest(const Attention& attention, const AttentionResults& parts, const AttentionPlan& plan)
      : AttentionBuilder(attention, plan),
        parts_(parts),
        queries_(local(rows_.tile * attention.depth)),
        keys_(local(plan.chunk * attention.depth)),
        values_(local(plan.chunk * plan.value_row.pitch)),
        scores_(local(rows_.tile * scores_pitch())),
        fadings_(local(rows_.tile)),
        maxima_(local(slots())),
        sums_(local(slots())),
        results_(local(slots() * plan.value_row.pitch)) {}

  loops::Nest build() && {
    const Expr block = open_blocks();
    const Expr first_tile = rows_.first_tile(block);
    seen_by_block_ = seen_by(sym::min((first_tile + rows_.tiles_in(block)) * rows_.tile, rows_.size) - 1);
    start_ = open(sym::ceil_div(seen_by_block_, plan_.chunk)) * plan_.chunk;
    pack_chunk(sym::min(plan_.chunk, seen_by_block_ - start_));

    tile_ = open(rows_.tiles_in(block));
    row_ = rows_.start_of(first_tile + tile_);
    slot_ = has_one_chunk() ? 0 : tile_ * rows_.tile;
    const Expr left = seen_by(row(rows_.tile - 1)) - start_;
    const Expr count = sym::min(plan_.chunk, left);
    open_if_positive(left);
    multiply_keys(count);
    find_maxima();
    weigh(count);
    if (parts_.result) multiply_values(count);
    open_if_positive(plan_.chunk + 1 - left);
    finish();
    return finish_nest();
  }

 private:
  bool has_one_chunk() const { return attention_.keys.bounds().hi <= plan_.chunk; }
  /// The rows whose running state is kept at once.
  int64_t slots() const { return (has_one_chunk() ? 1 : rows_.tiles_per_block) * rows_.tile; }
  int64_t scores_pitch() const { return divide_up(plan_.chunk, kDotKeys) * kDotKeys; }

  Expr open_blocks() {
    if (!attention_.sequences) return open_tasks(rows_.blocks());
    open_tasks(1);
    open(has_queries_);
    return open(rows_.blocks());
  }

  /// Row i of the tile.
  Expr row(const Expr& i) const { return rows_.at(row_, i); }

  void pack_chunk(const Expr& count) {
    if (plan_.packs_keys) pack_columns(keys_, k_, attention_.depth, count);
    if (!plan_.packs_values) return;
    pack_rows(values_, plan_.value_row, count,
              [&](const Expr& key, const Expr& j) { return read(v_, in_key(key, j)); });
  }

  void multiply_keys(const Expr& count) {
    const int64_t depth = attention_.depth;
    pack_rows(queries_, {.length = depth, .pitch = depth}, rows_.tile,
              [&](const Expr& i, const Expr& d) { return read(q_, in_row(row(i), d)); });
    if (!plan_.packs_keys) return multiply_keys_in_place(count);
    multiply_by_columns(matrix(queries_, depth), keys_, depth, count, into(scores_, scores_pitch()));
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
    const Expr j = open_lanes(kDotKeys, kDotKeys);
    builder_.store(scores_, i * scores_pitch() + first + j, builder_.totals(sums));
    close(3);
  }

  /// What is taken from the scores of a row, so that none overflows.
  Ref shift_for(Ref maximum) { return apply(Op::Select, {apply(Op::Eq, {maximum, real(kHidden)}), real(0), maximum}); }

  /// Adds a chunk's part to a running sum of row i.
  void carry(int buffer, const Expr& index, const Expr& i, Ref part) {
    builder_.store(buffer, index, in_first_chunk(part, apply(Op::Fma, {load(buffer, index), load(fadings_, i), part})));
  }

  void find_maxima() {
    const Expr i = open(rows_.tile);
    const Ref greatest = builder_.accumulator(Op::Max, attention_.dtype);
    const Expr j = open_lanes(seen_in_chunk(row(i)));
    const Expr at = i * scores_pitch() + j;
    const Ref score = attention_.score(builder_, in_scores(row(i), j), load(scores_, at));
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
    const sym::Exprs at = coordinates((1 - goes_on) * plan_.group, first_key_ + key, 0);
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
    if (seen_in_chunk(row(i)) != end) {
      const auto narrow = [&](const Expr& index) { return builder_.index(index, scalar::DType::I32); };
      weight = apply(Op::Select, {apply(Op::Lt, {narrow(j), narrow(seen_in_chunk(row(i)))}), weight, real(0)});
    }
    builder_.store(scores_, at, weight);
    builder_.accumulate(sum, {weight});
    close();
    carry(sums_, slot_ + i, i, builder_.total(sum));
    close();
  }

  void multiply_values(const Expr& count) {
    const int64_t pitch = plan_.value_row.pitch;
    const Element in_place = [&](const Expr& key, const Expr& j) {
      prefetch(v_, in_key(key + kKeysAhead, j));
      return read(v_, in_key(key, j));
    };
    multiply_by_rows(rows_.tile, matrix(scores_, scores_pitch()),
                     plan_.packs_values ? matrix(values_, pitch) : in_place, plan_.value_row, count,
                     [&](const Expr& i, const Expr& j, Ref sum) { carry(results_, (slot_ + i) * pitch + j, i, sum); });
  }

  void finish() {
    const Expr i = open(rows_.width_from(row_));
    const Ref sum = load(sums_, slot_ + i);
    const auto unless_masked = [&](Ref value, double otherwise) {
      return apply(Op::Select, {apply(Op::Eq, {sum, real(0)}), real(otherwise), value});
    };
    if (parts_.log_sum) {
      const Ref maximum = load(maxima_, slot_ + i);
      Ref log_sum = apply(Op::Add, {maximum, apply(Op::Log, {sum})});
      // An infinite score makes that NaN. Older releases of torch give the score.
      if (!FUSEE_TORCH_IS_AT_LEAST(2, 16))
        log_sum = apply(Op::Select, {apply(Op::Eq, {maximum, real(-kHidden)}), maximum, log_sum});
      const Expr address = parts_.log_sum->address.substitute(in_row(row_ + i, 0));
      builder_.store(output(*parts_.log_sum), address, unless_masked(log_sum, 0));
    }
    if (parts_.result) {
      const Ref share = unless_masked(apply(Op::Div, {real(1), sum}), parts_.masked_weight);
      const Expr j = open_lanes(attention_.width);
      const Ref result = apply(Op::Mul, {load(results_, (slot_ + i) * plan_.value_row.pitch + j), share});
      parts_.result(builder_, in_row(row_ + i, j), result);
      close();
    }
    close();
  }

  const AttentionResults& parts_;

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

  Expr seen_by_block_;
  /// The number of the tile in its block, and its first row and slot.
  Expr tile_;
  Expr row_;
  Expr slot_;
};

}  // namespace

loops::Nest build(const Attention& attention, const AttentionResults& results, const loops::Target& target,
                  sym::Scope* scope) {
  const AttentionPlan plan = AttentionPlan::forward(attention, target, scope);
  return AttentionNest(attention, results, plan).build();
}

}  // namespace fusee::kernels
