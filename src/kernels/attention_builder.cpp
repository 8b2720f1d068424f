#include "kernels/attention_builder.h"
#include "sym/scope.h"

#include <algorithm>

namespace fusee::kernels {

using loops::Ref;
using scalar::DType;
using scalar::Op;
using sym::Expr;
using sym::Exprs;

int AttentionBuilder::local(int64_t elements) {
  return builder_.add_buffer(
      {.space = loops::Buffer::Space::Local, .written = true, .local_bytes = elements * size_of(attention_.dtype)});
}

Expr AttentionBuilder::open(const Expr& extent) {
  ++open_loops_;
  return builder_.open({.extent = extent});
}

Expr AttentionBuilder::open_lanes(const Expr& extent, int64_t lanes) {
  ++open_loops_;
  return builder_.open({.extent = extent, .lanes = static_cast<int>(lanes)});
}

void AttentionBuilder::close(int count) {
  open_loops_ -= count;
  for (; count > 0; --count) builder_.close();
}

loops::Nest AttentionBuilder::finish_nest() {
  close(open_loops_);
  return std::move(builder_).finish();
}

Ref AttentionBuilder::apply(Op op, std::vector<Ref> operands) {
  return builder_.compute(op, is_comparison(op) ? DType::Bool : attention_.dtype, std::move(operands));
}

Ref AttentionBuilder::read(const Source& from, const Exprs& at) {
  const Ref element = builder_.load(from.buffer, from.input->dtype, from.input->address.substitute(at));
  return builder_.cast(element, attention_.dtype);
}

void AttentionBuilder::prefetch(const Source& from, const Exprs& at) {
  builder_.prefetch(from.buffer, from.input->dtype, from.input->address.substitute(at));
}

void AttentionBuilder::prefetch_row(const Source& from, int64_t length, Exprs at) {
  for (int64_t column = 0; column < length; column += loops::kCacheLine / size_of(from.input->dtype)) {
    at.back() = column;
    prefetch(from, at);
  }
}

Expr AttentionBuilder::open_tasks(const Expr& parts) {
  Exprs extents = attention_.batch;
  if (!extents.empty()) extents.back() = sym::floor_div(extents.back(), plan_.group);
  extents.insert(extents.begin(), attention_.sequences ? attention_.sequences->count : 1);
  extents.push_back(parts);
  ++open_loops_;
  const Exprs task = decode_task(builder_.open({.extent = sym::product(extents), .threaded = plan_.threaded}), extents);
  batch_.assign(task.begin() + 1, task.end() - 1);
  if (!attention_.sequences) return task.back();

  const Run queries = run_of(attention_.sequences->query_offset, task.front(), attention_.queries);
  const Run keys = run_of(attention_.sequences->key_offset, task.front(), attention_.keys);
  first_query_ = queries.first;
  rows_.size = queries.count * plan_.group;
  has_queries_ = queries.exists;
  first_key_ = keys.first;
  key_count_ = keys.count;
  open(keys.exists);
  return task.back();
}

AttentionBuilder::Run AttentionBuilder::run_of(const Attention::Reader& offset, const Expr& sequence,
                                               const Expr& total) {
  const auto clamped = [&](Ref value, int64_t least, int64_t most) {
    return least == most ? Expr(least) : builder_.bind(value, *Expr::symbol(0, {least, most}).terms().front().atom);
  };
  const auto integer = [&](Op op, Ref a, Ref b) { return builder_.compute(op, DType::I64, {a, b}); };
  const int64_t most = std::min(total.bounds().hi, sym::kSizeBounds.hi);
  const Ref begin = offset(builder_, {sequence});
  const Ref length = integer(Op::Sub, offset(builder_, {sequence + 1}), begin);
  const Expr first = clamped(integer(Op::Min, begin, builder_.index(total - 1)), 0, most - 1);
  return {first, clamped(integer(Op::Min, length, builder_.index(total - first)), 1, most), clamped(length, 0, 1)};
}

Exprs AttentionBuilder::coordinates(const Expr& member, const Expr& position, const Expr& column) const {
  Exprs all = batch_;
  if (!all.empty()) all.back() = all.back() * plan_.group + member;
  all.insert(all.end(), {position, column});
  return all;
}

Exprs AttentionBuilder::in_row(const Expr& row, const Expr& column) const {
  return coordinates(sym::mod(row, plan_.group), first_query_ + sym::floor_div(row, plan_.group), column);
}

Exprs AttentionBuilder::in_key(const Expr& key, const Expr& column) const {
  return coordinates(0, first_key_ + start_ + key, column);
}

Exprs AttentionBuilder::in_scores(const Expr& row, const Expr& key) const {
  return in_row(row, first_key_ + start_ + key);
}

Expr AttentionBuilder::seen_by(const Expr& row) const {
  return attention_.sequences ? key_count_ : attention_.last_key.substitute(in_row(row, 0)) + 1;
}

Expr AttentionBuilder::seen_in_chunk(const Expr& row) const {
  return sym::max(sym::min(plan_.chunk, seen_by(row) - start_), 0);
}

Ref AttentionBuilder::in_first_chunk(Ref first, Ref later) {
  return apply(Op::Select, {builder_.within(start_, 1), first, later});
}

void AttentionBuilder::clear_vectors(int buffer, const Expr& first, const Expr& count, int64_t pitch) {
  const Expr at = first + open(count) * pitch;
  builder_.store(buffer, at + open_lanes(plan_.lanes), real(0));
  close(2);
}

void AttentionBuilder::pack_rows(int buffer, const PackedRow& row, const Expr& count, const Element& element,
                                 const Expr& first_row) {
  if (row.pitch != row.length)
    clear_vectors(buffer, first_row * row.pitch, count * (row.pitch / plan_.lanes), plan_.lanes);
  const Expr i = open(count);
  const Expr column = open_lanes(row.length);
  builder_.store(buffer, (first_row + i) * row.pitch + column, element(i, column));
  close(2);
}

Expr AttentionBuilder::in_panels(int64_t length, const Expr& first, const Expr& element) const {
  return (sym::floor_div(first, plan_.key_tile) * length + element) * plan_.key_tile + sym::mod(first, plan_.key_tile);
}

void AttentionBuilder::pack_columns(int buffer, const Source& from, int64_t length, const Expr& count) {
  const Expr vectors = sym::ceil_div(count, plan_.lanes);
  if (sym::mod(count, plan_.lanes) != 0)
    clear_vectors(buffer, in_panels(length, (vectors - 1) * plan_.lanes, 0), length, plan_.key_tile);
  // Neighbouring elements of the keys are loaded together, as tiles.
  const int64_t together = std::min<int64_t>(loops::kTileColumns, length);
  const Expr first = open(vectors) * plan_.lanes;
  const Expr lane = open_lanes(sym::min(plan_.lanes, count - first));
  const Expr d = sym::min(open(divide_up(length, together)) * together, length - together);
  for (int64_t i = 0; i < together; ++i)
    builder_.store(buffer, in_panels(length, first, d + i) + lane, read(from, in_key(first + lane, d + i)));
  close(3);
}

void AttentionBuilder::multiply(int64_t rows, int64_t columns, const Expr& depth, const Element& a, const Element& b,
                                const Sink& take) {
  const int64_t vectors = columns / plan_.lanes;
  const Expr lane = open_lanes(plan_.lanes);
  std::vector<Ref> sums(rows * vectors);
  for (Ref& sum : sums) sum = builder_.accumulator(Op::Add, attention_.dtype);
  const Expr k = open(depth);
  std::vector<Ref> right(vectors);
  for (int64_t j = 0; j < vectors; ++j) right[j] = b(k, j * plan_.lanes + lane);
  for (int64_t i = 0; i < rows; ++i) {
    const Ref left = a(i, k);
    for (int64_t j = 0; j < vectors; ++j) builder_.accumulate(sums[i * vectors + j], {left, right[j]});
  }
  close();
  for (int64_t n = 0; n < std::ssize(sums); ++n)
    take(n / vectors, n % vectors * plan_.lanes + lane, builder_.total(sums[n]));
  close();
}

void AttentionBuilder::multiply_by_columns(const Element& a, int buffer, int64_t length, const Expr& count,
                                           const Sink& take) {
  const Expr end = sym::ceil_div(count, plan_.lanes) * plan_.lanes;
  Expr done;
  // Whole tiles, and then single vectors.
  for (const int64_t columns : {plan_.key_tile, plan_.lanes}) {
    const Expr tiles = sym::floor_div(end - done, columns);
    if (tiles == 0) continue;
    const Expr first = done + open(tiles) * columns;
    multiply(
        rows_.tile, columns, length, a,
        [&](const Expr& d, const Expr& j) { return load(buffer, in_panels(length, first, d) + j); },
        [&](const Expr& i, const Expr& j, Ref sum) { take(i, first + j, sum); });
    close();
    done = done + tiles * columns;
  }
}

void AttentionBuilder::multiply_by_rows(int64_t rows, const Element& a, const Element& b, const PackedRow& row,
                                        const Expr& count, const Sink& take) {
  const Expr first = open(row.pitch / row.tile) * row.tile;
  multiply(
      rows, row.tile, count, a, [&](const Expr& k, const Expr& j) { return b(k, first + j); },
      [&](const Expr& i, const Expr& j, Ref sum) { take(i, first + j, sum); });
  close();
}

AttentionBuilder::Element AttentionBuilder::matrix(int buffer, int64_t pitch, const Expr& first_row) {
  return [=, this](const Expr& i, const Expr& j) { return load(buffer, (first_row + i) * pitch + j); };
}

AttentionBuilder::Sink AttentionBuilder::into(int buffer, int64_t pitch, const Expr& first_row) {
  return [=, this](const Expr& i, const Expr& j, Ref sum) { builder_.store(buffer, (first_row + i) * pitch + j, sum); };
}

}  // namespace fusee::kernels
