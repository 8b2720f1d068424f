#include "kernels/attention_gradient.h"

#include "kernels/attention_builder.h"
#include "kernels/attention_plan.h"

namespace fusee::kernels {
namespace {

using loops::Ref;
using scalar::Op;
using sym::Expr;

/// Five products to the forward pass's two.
constexpr double kCostOverForward = 2.5;

/// The work for an absent gradient is left to `tidy`: nothing reads what it stores.
class GradientNest : AttentionBuilder {
 public:
  GradientNest(const Attention& attention, const AttentionGradients& parts, const AttentionPlan& plan)
      : AttentionBuilder(attention, plan),
        parts_(parts),
        gradient_(source(parts.gradient)),
        key_columns_(local(plan.chunk * attention.depth)),
        value_columns_(local(plan.chunk * attention.width)),
        keys_(local(plan.chunk * plan.key_row.pitch)),
        dk_(local(plan.chunk * plan.key_row.pitch)),
        dv_(local(plan.chunk * plan.value_row.pitch)),
        queries_(local(block_rows() * plan.key_row.pitch)),
        gradients_(local(block_rows() * plan.value_row.pitch)),
        weights_(local(block_rows() * pitch())),
        changes_(local(block_rows() * pitch())),
        dq_(local(rows_.tile * plan.key_row.pitch)) {}

  loops::Nest build() && {
    open_tasks(1);
    start_ = open(sym::ceil_div(key_count_, plan_.chunk)) * plan_.chunk;
    const Expr count = sym::min(plan_.chunk, key_count_ - start_);
    begin_chunk(count);
    open(has_queries_);
    add_block(open(rows_.blocks()));
    close(2);
    if (parts_.dk) store_chunk(*parts_.dk, dk_, plan_.key_row, count);
    if (parts_.dv) store_chunk(*parts_.dv, dv_, plan_.value_row, count);
    return finish_nest();
  }

 private:
  int64_t block_rows() const { return rows_.tiles_per_block * rows_.tile; }
  /// The spare vector keeps a column from crowding into a few sets of the cache, and lets zeros be written past a row.
  int64_t pitch() const { return plan_.chunk + plan_.lanes; }
  Expr whole_tiles(const Expr& keys) const { return sym::ceil_div(keys, plan_.gradient_tile) * plan_.gradient_tile; }

  void begin_chunk(const Expr& count) {
    pack_columns(key_columns_, k_, attention_.depth, count);
    pack_columns(value_columns_, v_, attention_.width, count);
    pack_rows(keys_, plan_.key_row, count, [&](const Expr& key, const Expr& d) { return read(k_, in_key(key, d)); });
    clear_vectors(dk_, 0, whole_tiles(count) * (plan_.key_row.pitch / plan_.lanes), plan_.lanes);
    clear_vectors(dv_, 0, whole_tiles(count) * (plan_.value_row.pitch / plan_.lanes), plan_.lanes);
  }

  void store_chunk(const Operand& to, int from, const PackedRow& row, const Expr& count) {
    const Expr key = open(count);
    const Expr j = open_lanes(row.length);
    builder_.store(output(to), to.address.substitute(in_key(key, j)), load(from, key * row.pitch + j));
    close(2);
  }

  void add_block(const Expr& block) {
    const Expr first = rows_.first_tile(block) * rows_.tile;
    const Expr rows = sym::min(rows_.tiles_in(block) * rows_.tile, rows_.size - first);
    const Expr seen = seen_in_chunk(first + rows - 1);
    open_if_positive(seen);
    slot_ = open(rows_.tiles_in(block)) * rows_.tile;
    row_ = first + slot_;
    add_tile(whole_tiles(seen));
    close();
    add_transposed(dv_, weights_, gradients_, plan_.value_row, rows, seen);
    add_transposed(dk_, changes_, queries_, plan_.key_row, rows, seen);
    close();
  }

  /// Row i of the tile.
  Expr row(const Expr& i) const { return rows_.at(row_, i); }

  /// Gives the tile's rows their first `end` weights and changes.
  void add_tile(const Expr& end) {
    const Expr count = seen_in_chunk(row(rows_.tile - 1));
    multiply_tile(q_, queries_, plan_.key_row, key_columns_, count, weights_);
    multiply_tile(gradient_, gradients_, plan_.value_row, value_columns_, count, changes_);
    const Expr i = open(rows_.tile);
    prefetch_for_packing(i);
    weigh(i);
    hide(i, end);
    close();
    if (parts_.dq) add_to_queries(*parts_.dq, count);
  }

  /// Packs the tile's rows of `from` in the block's buffer, and multiplies them by the chunk's columns.
  void multiply_tile(const Source& from, int packed, const PackedRow& layout, int columns, const Expr& count, int to) {
    pack_rows(
        packed, layout, rows_.tile, [&](const Expr& i, const Expr& j) { return read(from, in_row(row(i), j)); }, slot_);
    multiply_by_columns(matrix(packed, layout.pitch, slot_), columns, layout.length, count, into(to, pitch(), slot_));
  }

  /// Row i of the tile asks for a row of the next tile, and a key and a value of the next head.
  void prefetch_for_packing(const Expr& i) {
    prefetch_row(q_, attention_.depth, in_row(row_ + rows_.tile + i, 0));
    prefetch_row(gradient_, attention_.width, in_row(row_ + rows_.tile + i, 0));
    const sym::Exprs at = coordinates(plan_.group, first_key_ + sym::min(row_ + i, plan_.chunk - 1), 0);
    prefetch_row(k_, attention_.depth, at);
    prefetch_row(v_, attention_.width, at);
  }

  void weigh(const Expr& i) {
    const Expr j = open_lanes(seen_in_chunk(row(i)));
    const sym::Exprs at = in_scores(row(i), j);
    const Expr place = (slot_ + i) * pitch() + j;
    const Ref score = attention_.score(builder_, at, load(weights_, place));
    const Ref weight = apply(Op::Exp, {apply(Op::Sub, {score, parts_.log_sum(builder_, at)})});
    const Ref change = apply(Op::Mul, {weight, apply(Op::Sub, {load(changes_, place), parts_.delta(builder_, at)})});
    builder_.store(weights_, place, weight);
    builder_.store(changes_, place, apply(Op::Mul, {change, parts_.slope(builder_, at)}));
    close();
  }

  /// The keys that another row of the block sees, and this one does not, get no weight.
  void hide(const Expr& i, const Expr& end) {
    const Expr seen = seen_in_chunk(row(i));
    if (seen == end) return;
    for (const int buffer : {weights_, changes_})
      clear_vectors(buffer, (slot_ + i) * pitch() + seen, sym::ceil_div(end - seen, plan_.lanes), plan_.lanes);
  }

  void add_to_queries(const Operand& to, const Expr& count) {
    const PackedRow& layout = plan_.key_row;
    multiply_by_rows(rows_.tile, matrix(changes_, pitch(), slot_), matrix(keys_, layout.pitch), layout, count,
                     into(dq_, layout.pitch));
    const int buffer = output(to);
    const Expr i = open(rows_.width_from(row_));
    const Expr d = open_lanes(layout.length);
    const Expr address = to.address.substitute(in_row(row_ + i, d));
    const Ref part = load(dq_, i * layout.pitch + d);
    builder_.store(buffer, address, in_first_chunk(part, apply(Op::Add, {load(buffer, address), part})));
    close(2);
  }

  /// `sums += left.mT @ right`, over the block's `rows` and the chunk's first `keys`.
  void add_transposed(int sums, int left, int right, const PackedRow& layout, const Expr& rows, const Expr& keys) {
    const Expr first = open(sym::ceil_div(keys, plan_.gradient_tile)) * plan_.gradient_tile;
    const auto column = [&](const Expr& key, const Expr& i) { return load(left, i * pitch() + first + key); };
    const auto add = [&](const Expr& key, const Expr& j, Ref part) {
      const Expr place = (first + key) * layout.pitch + j;
      builder_.store(sums, place, apply(Op::Add, {load(sums, place), part}));
    };
    multiply_by_rows(plan_.gradient_tile, column, matrix(right, layout.pitch), layout, rows, add);
    close();
  }

  const AttentionGradients& parts_;
  Source gradient_;

  // On the stack, for the chunk.
  int key_columns_;
  int value_columns_;
  int keys_;
  int dk_;
  int dv_;
  // For the block. Until a row is weighed, the last two hold its plain products.
  int queries_;
  int gradients_;
  int weights_;
  int changes_;
  // For the tile.
  int dq_;

  /// The first row of the tile, and its place in the block.
  Expr row_;
  Expr slot_;
};

}  // namespace

loops::Nest build(const Attention& attention, const AttentionGradients& gradients, const loops::Target& target) {
  const AttentionPlan plan = AttentionPlan::backward(attention, gradients.group, target);
  return GradientNest(attention, gradients, plan).build();
}

double gradient_cost(const Attention& attention, const loops::Target& target) {
  return kCostOverForward * cost(attention, target);
}

}  // namespace fusee::kernels
