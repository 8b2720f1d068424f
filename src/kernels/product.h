// A matrix product while its nest is built: what the two kinds of tile share. For the files of this folder only.
#pragma once

#include <optional>
#include <vector>

#include "kernels/cut.h"
#include "kernels/matmul.h"

namespace fusee::kernels {

/// A longer sum is made of partial sums about this long, or it would drift further than BLAS's.
inline constexpr int64_t kMaxChain = 128;
/// Up to here a product waits for b rather than for its multiplications.
inline constexpr int64_t kFewRows = 16;
/// Enough for a thread that is done to help another.
inline constexpr int64_t kTasksPerThread = 3;

class Product {
 public:
  /// An operand, within the batch of the task at hand.
  class Matrix {
   public:
    Matrix(Product& product, const Operand& operand, std::optional<Decoder> decoder);

    std::optional<int64_t> row_stride() const { return address_.stride(rank_ - 2); }
    std::optional<int64_t> column_stride() const { return address_.stride(rank_ - 1); }
    std::vector<int64_t> column_periods() const { return periods_of(address_, rank_ - 1); }
    /// Of its elements as they lie in memory.
    scalar::DType dtype() const { return decoder_ ? decoder_->dtype : product_->matmul.dtype; }
    loops::Ref load(const sym::Expr& i, const sym::Expr& j) const;
    void prefetch(const sym::Expr& i, const sym::Expr& j) const;

   private:
    sym::Expr at(const sym::Expr& i, const sym::Expr& j) const;

    Product* product_;
    int rank_;
    int buffer_;
    sym::Expr address_;
    std::optional<Decoder> decoder_;
  };

  Product(const Matmul& matmul, const loops::Target& target);
  Product(const Product&) = delete;
  Product& operator=(const Product&) = delete;

  /// Makes the blocks smaller if the threads need more, and opens the loop over batches and blocks.
  void open_tasks(int64_t tasks_per_thread);
  loops::Nest finish() &&;

  int local(int64_t elements);
  std::vector<loops::Ref> accumulators(int64_t count);
  void run_epilogue(const sym::Expr& i, const sym::Expr& j, loops::Ref sum);
  int64_t elements_in(int64_t bytes) const { return bytes / size_of(matmul.dtype); }
  /// Whether b is too large to be found in the cache, so that it pays to ask for it ahead of time.
  bool streams_b() const;

  const Matmul& matmul;
  const loops::Target& target;
  const int64_t lanes;
  loops::Builder builder;
  Cut rows;
  Cut columns;
  Matrix a;
  Matrix b;
  sym::Expr row_block;
  sym::Expr column_block;

 private:
  sym::Exprs coordinates(const sym::Expr& i, const sym::Expr& j) const;

  sym::Exprs batch_;
};

void add_row_tiles(Product& product);
void add_dot_tiles(Product& product);

}  // namespace fusee::kernels
