// The short words in which the nest of attention is written: one float type, and loops of one or of all lanes.
// For the files of this folder only.
#pragma once

#include <utility>
#include <vector>

#include "kernels/attention.h"

namespace fusee::kernels {

class AttentionBuilder {
 protected:
  struct Source {
    int buffer;
    const Attention::Input* input;
  };

  AttentionBuilder(scalar::DType dtype, int64_t lanes) : dtype_(dtype), lanes_(lanes) {}

  Source source(const Attention::Input& input) { return {builder_.add_buffer({.tag = input.buffer}), &input}; }
  int local(int64_t elements) {
    return builder_.add_buffer(
        {.space = loops::Buffer::Space::Local, .written = true, .local_bytes = elements * size_of(dtype_)});
  }

  sym::Expr open(const sym::Expr& extent) { return builder_.open({.extent = extent}); }
  sym::Expr open_lanes(const sym::Expr& extent) {
    return builder_.open({.extent = extent, .lanes = static_cast<int>(lanes_)});
  }
  void open_if_positive(const sym::Expr& count) { open(sym::max(sym::min(count, 1), 0)); }
  void close(int count = 1) {
    for (; count > 0; --count) builder_.close();
  }

  loops::Ref real(double value) { return builder_.real(dtype_, value); }
  loops::Ref apply(scalar::Op op, std::vector<loops::Ref> operands) {
    return builder_.compute(op, is_comparison(op) ? scalar::DType::Bool : dtype_, std::move(operands));
  }
  loops::Ref load(int buffer, const sym::Expr& index) { return builder_.load(buffer, dtype_, index); }
  loops::Ref read(const Source& from, const sym::Exprs& at) {
    return builder_.cast(builder_.load(from.buffer, from.input->dtype, from.input->address.substitute(at)), dtype_);
  }

  void prefetch(const Source& from, const sym::Exprs& at) {
    builder_.prefetch(from.buffer, from.input->dtype, from.input->address.substitute(at));
  }
  void prefetch_row(const Source& from, int64_t length, sym::Exprs at) {
    for (int64_t column = 0; column < length; column += loops::kCacheLine / size_of(from.input->dtype)) {
      at.back() = column;
      prefetch(from, at);
    }
  }

  /// What is left on the stack often looks like subnormals, and some processors are slow to multiply those.
  void clear_vectors(int buffer, const sym::Expr& first, const sym::Expr& count, int64_t pitch) {
    const sym::Expr at = first + open(count) * pitch;
    builder_.store(buffer, at + open_lanes(lanes_), real(0));
    close(2);
  }

  loops::Builder builder_;

 private:
  scalar::DType dtype_;
  int64_t lanes_;
};

}  // namespace fusee::kernels
