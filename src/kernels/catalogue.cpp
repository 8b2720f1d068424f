// Each description is taken apart by a structured binding, so that a new member cannot be left out of its outline.
#include "kernels/catalogue.h"

#include <c10/util/hash.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace fusee::kernels {

class Catalogue::Outline {
 public:
  sym::Exprs numbers;
  loops::Builder builder;

  template <class... Parts>
  void add(const Parts&... parts) {
    (add_one(parts), ...);
  }

  /// Opens loops over a batch of matrices, and gives the coordinates of an element.
  sym::Exprs any_element(std::span<const sym::Expr> batch, const sym::Expr& rows, const sym::Expr& columns) {
    sym::Exprs at(batch.begin(), batch.end());
    at.insert(at.end(), {rows, columns});
    for (sym::Expr& size : at) size = builder.open({.extent = size});
    return at;
  }

  /// One of which the builder knows nothing.
  loops::Ref any_value(scalar::DType dtype) { return builder.total(builder.accumulator(scalar::Op::Add, dtype)); }

  /// The place of the first buffer with this tag, or their number.
  int place_of(int tag) const {
    const std::vector<loops::Buffer>& buffers = builder.nest().buffers;
    return static_cast<int>(std::ranges::find(buffers, tag, &loops::Buffer::tag) - buffers.begin());
  }

  size_t hash() const {
    size_t hash = c10::get_hash(numbers);
    for (const loops::Instruction& each : builder.nest().instructions)
      hash = c10::get_hash(hash, each.op, each.number, each.index);
    return hash;
  }

 private:
  void add_one(const sym::Expr& number) { numbers.push_back(number); }
  void add_one(scalar::DType dtype) { add_one(static_cast<int64_t>(dtype)); }

  void add_one(const sym::Exprs& list) {
    add_one(std::ssize(list));
    numbers.insert(numbers.end(), list.begin(), list.end());
  }

  void add_one(const Operand& operand) {
    const auto& [buffer, address] = operand;
    builder.add_buffer({.tag = buffer});
    add_one(address);
  }
};

loops::Nest Catalogue::build(const Matmul& matmul) {
  const auto& [dtype, sizes, depth, a, b, decoder, epilogue, may_repeat, epilogue_cost] = matmul;
  const std::span<const sym::Expr> batch(sizes.begin(), sizes.end() - 2);
  Outline outline;
  outline.add(dtype, sizes, depth, a, b, decoder.has_value(), may_repeat, std::bit_cast<int64_t>(epilogue_cost));
  if (decoder) {
    const auto& [code_dtype, group, element] = *decoder;
    outline.add(code_dtype, group, element(outline.builder, outline.any_element(batch, depth, sizes.back())));
  }
  const sym::Exprs at = outline.any_element(batch, sizes.end()[-2], sizes.back());
  epilogue(outline.builder, at, outline.any_value(dtype));
  return find_or_build(outline, [&] { return kernels::build(matmul, target_, scope_); });
}

loops::Nest Catalogue::build(const Attention& attention, const AttentionResults& results) {
  const auto& [dtype, batch, queries, keys, depth, width, q, k, v, last_key, sequences, score] = attention;
  const auto& [result, log_sum, masked_weight] = results;
  Outline outline;
  outline.add(dtype, batch, queries, keys, depth, width, q, q.dtype, k, k.dtype, v, v.dtype, last_key);
  outline.add(sequences.has_value(), result != nullptr, log_sum.has_value(), std::bit_cast<int64_t>(masked_weight));
  if (log_sum) outline.add(*log_sum);
  if (sequences) {
    const auto& [count, query_offset, key_offset] = *sequences;
    const sym::Exprs at{outline.builder.open({.extent = count + 1})};
    outline.add(count, query_offset(outline.builder, at));
    outline.add(key_offset(outline.builder, at));
  }
  const loops::Ref value = outline.any_value(dtype);
  outline.add(score(outline.builder, outline.any_element(batch, queries, keys), value));
  if (result) result(outline.builder, outline.any_element(batch, queries, width), value);
  return find_or_build(outline, [&] { return kernels::build(attention, results, target_, scope_); });
}

loops::Nest Catalogue::find_or_build(Outline& outline, const std::function<loops::Nest()>& build) {
  const loops::Nest& sample = outline.builder.nest();
  for (const loops::Buffer& buffer : sample.buffers) outline.add(outline.place_of(buffer.tag), buffer.written);
  const size_t hash = outline.hash();
  for (auto [entry, end] = entries_.equal_range(hash); entry != end; ++entry) {
    if (entry->second.numbers != outline.numbers || entry->second.instructions != sample.instructions) continue;
    loops::Nest nest = entry->second.nest;
    for (loops::Buffer& buffer : nest.buffers) {
      if (buffer.space != loops::Buffer::Space::Local) buffer.tag = sample.buffers[buffer.tag].tag;
    }
    return nest;
  }

  loops::Nest nest = build();
  Entry entry{std::move(outline.numbers), sample.instructions, nest};
  for (loops::Buffer& buffer : entry.nest.buffers) {
    if (buffer.space == loops::Buffer::Space::Local) continue;
    buffer.tag = outline.place_of(buffer.tag);
    // Less is known of a tile's coordinates, so it may name a part of a cat that the outline has ruled out.
    if (std::cmp_equal(buffer.tag, sample.buffers.size())) return nest;
  }
  entries_.emplace(hash, std::move(entry));
  return nest;
}

}  // namespace fusee::kernels
