// What the forward and the backward nest of attention are written in: one float type, loops of one or of all lanes,
// the place of a task in the operands, packing, and products of tiles. For the files of this folder only.
#pragma once

#include <utility>
#include <vector>

#include "kernels/attention.h"
#include "kernels/attention_plan.h"

namespace fusee::kernels {

class AttentionBuilder {
 protected:
  struct Source {
    int buffer;
    const Attention::Input* input;
  };
  using Element = std::function<loops::Ref(const sym::Expr& row, const sym::Expr& column)>;
  using Sink = std::function<void(const sym::Expr& row, const sym::Expr& column, loops::Ref sum)>;

  AttentionBuilder(const Attention& attention, const AttentionPlan& plan)
      : attention_(attention),
        plan_(plan),
        rows_(plan.rows),
        key_count_(attention.keys),
        q_(source(attention.q)),
        k_(source(attention.k)),
        v_(source(attention.v)) {}

  Source source(const Attention::Input& input) { return {builder_.add_buffer({.tag = input.buffer}), &input}; }
  int output(const Operand& operand) { return builder_.add_buffer({.written = true, .tag = operand.buffer}); }
  int local(int64_t elements);

  sym::Expr open(const sym::Expr& extent);
  sym::Expr open_lanes(const sym::Expr& extent, int64_t lanes);
  sym::Expr open_lanes(const sym::Expr& extent) { return open_lanes(extent, plan_.lanes); }
  void open_if_positive(const sym::Expr& count) { open(sym::max(sym::min(count, 1), 0)); }
  void close(int count = 1);
  loops::Nest finish_nest();

  loops::Ref real(double value) { return builder_.real(attention_.dtype, value); }
  loops::Ref apply(scalar::Op op, std::vector<loops::Ref> operands);
  loops::Ref load(int buffer, const sym::Expr& index) { return builder_.load(buffer, attention_.dtype, index); }
  loops::Ref read(const Source& from, const sym::Exprs& at);
  void prefetch(const Source& from, const sym::Exprs& at);
  void prefetch_row(const Source& from, int64_t length, sym::Exprs at);

  /// Opens `parts` tasks for each group of heads in each sequence that has keys, and gives the part. From here on,
  /// `rows_` and `key_count_` are those of the task's sequence.
  sym::Expr open_tasks(const sym::Expr& parts);
  /// The position counts from the start of the operand.
  sym::Exprs coordinates(const sym::Expr& member, const sym::Expr& position, const sym::Expr& column) const;
  sym::Exprs in_row(const sym::Expr& row, const sym::Expr& column) const;
  /// In these two, `key` counts from the start of the chunk.
  sym::Exprs in_key(const sym::Expr& key, const sym::Expr& column) const;
  sym::Exprs in_scores(const sym::Expr& row, const sym::Expr& key) const;
  /// How many keys of its sequence a row sees, and how many of the chunk.
  sym::Expr seen_by(const sym::Expr& row) const;
  sym::Expr seen_in_chunk(const sym::Expr& row) const;
  loops::Ref in_first_chunk(loops::Ref first, loops::Ref later);

  /// What is left on the stack often looks like subnormals, and some processors are slow to multiply those.
  void clear_vectors(int buffer, const sym::Expr& first, const sym::Expr& count, int64_t pitch);
  /// Packs `count` rows, with zeros between them.
  void pack_rows(int buffer, const PackedRow& row, const sym::Expr& count, const Element& element,
                 const sym::Expr& first_row = 0);
  /// Packs the chunk's first `count` keys or values as columns: in panels, each one tile wide and contiguous.
  void pack_columns(int buffer, const Source& from, int64_t length, const sym::Expr& count);

  /// The rows of a local buffer from `first_row` on, to read and to write.
  Element matrix(int buffer, int64_t pitch, const sym::Expr& first_row = 0);
  Sink into(int buffer, int64_t pitch, const sym::Expr& first_row = 0);
  /// A tile of rows, times the first `count` of the packed columns.
  void multiply_by_columns(const Element& a, int buffer, int64_t length, const sym::Expr& count, const Sink& take);
  /// `rows` rows, times the first `count` rows of b, which are as long as the pitch.
  void multiply_by_rows(int64_t rows, const Element& a, const Element& b, const PackedRow& row, const sym::Expr& count,
                        const Sink& take);

  loops::Builder builder_;
  const Attention& attention_;
  const AttentionPlan& plan_;
  Cut rows_;
  sym::Expr key_count_;
  Source q_;
  Source k_;
  Source v_;
  /// The first key of the sequence, and from there, the first of the chunk.
  sym::Expr first_key_;
  sym::Expr start_;
  /// One, or zero if the sequence has none. Then `rows_` still has a row, which must not be used.
  sym::Expr has_queries_ = 1;

 private:
  struct Run {
    sym::Expr first;
    /// At least one, so that what is hoisted out of its loops is safe.
    sym::Expr count;
    /// One, or zero if the run is empty.
    sym::Expr exists;
  };

  Run run_of(const Attention::Reader& offset, const sym::Expr& sequence, const sym::Expr& total);
  sym::Expr in_panels(int64_t length, const sym::Expr& first, const sym::Expr& element) const;
  /// A tile of `a @ b` in registers. `take` gets each vector of it.
  void multiply(int64_t rows, int64_t columns, const sym::Expr& depth, const Element& a, const Element& b,
                const Sink& take);

  int open_loops_ = 0;
  sym::Exprs batch_;
  sym::Expr first_query_;
};

}  // namespace fusee::kernels
