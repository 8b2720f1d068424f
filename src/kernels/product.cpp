#include "kernels/product.h"

#include <span>
#include <utility>

namespace fusee::kernels {
namespace {

using sym::Expr;

constexpr int64_t kMinStreamedBytes = 128 << 10;

}  // namespace

Product::Matrix::Matrix(Product& product, const Operand& operand, std::optional<Decoder> decoder)
    : product_(&product),
      rank_(static_cast<int>(product.matmul.sizes.size())),
      buffer_(product.builder.add_buffer({.tag = operand.buffer})),
      address_(operand.address),
      decoder_(std::move(decoder)) {}

Expr Product::Matrix::at(const Expr& i, const Expr& j) const {
  return address_.substitute(product_->coordinates(i, j));
}

loops::Ref Product::Matrix::load(const Expr& i, const Expr& j) const {
  if (decoder_) return decoder_->element(product_->builder, product_->coordinates(i, j));
  return product_->builder.load(buffer_, dtype(), at(i, j));
}

void Product::Matrix::prefetch(const Expr& i, const Expr& j) const {
  product_->builder.prefetch(buffer_, dtype(), at(i, j));
}

Product::Product(const Matmul& matmul, const loops::Target& target)
    : matmul(matmul),
      target(target),
      lanes(elements_in(target.vector_bytes)),
      rows(matmul.sizes.end()[-2]),
      columns(matmul.sizes.back()),
      a(*this, matmul.a, std::nullopt),
      b(*this, matmul.b, matmul.decoder),
      batch_(matmul.sizes.size() - 2) {
  rows.may_overlap = columns.may_overlap = matmul.may_repeat;
}

void Product::open_tasks(int64_t tasks_per_thread) {
  const std::span<const Expr> batch = std::span(matmul.sizes).first(batch_.size());
  const bool threaded = cost(matmul, target) >= 2 * loops::kMinCostPerThread ||
                        !(sym::product(matmul.sizes) * matmul.depth).is_constant();
  if (threaded && target.threads > 1) {
    const int64_t wanted = divide_up(tasks_per_thread * target.threads, sym::product(batch).estimate());
    const auto is_uneven = [&] {
      const int64_t blocks = rows.planned_blocks() * columns.planned_blocks();
      return blocks < wanted || (wanted > 1 && blocks < 3 * wanted && blocks % target.threads != 0);
    };
    // Cutting the rows makes each block fetch or pack the same part of b again, so the columns go first.
    for (Cut* cut : {&columns, &rows}) {
      while (is_uneven() && cut->tiles_per_block > (cut == &rows ? 2 : 1)) --cut->tiles_per_block;
    }
  }
  sym::Exprs extents(batch.begin(), batch.end());
  extents.insert(extents.end(), {rows.blocks(), columns.blocks()});
  const sym::Exprs task = decode_task(builder.open({.extent = sym::product(extents), .threaded = threaded}), extents);
  batch_.assign(task.begin(), task.end() - 2);
  row_block = task.end()[-2];
  column_block = task.back();
}

loops::Nest Product::finish() && {
  builder.close();
  return std::move(builder).finish();
}

int Product::local(int64_t elements) {
  return builder.add_buffer(
      {.space = loops::Buffer::Space::Local, .written = true, .local_bytes = elements * size_of(matmul.dtype)});
}

std::vector<loops::Ref> Product::accumulators(int64_t count) {
  std::vector<loops::Ref> sums(count);
  for (loops::Ref& sum : sums) sum = builder.accumulator(scalar::Op::Add, matmul.dtype);
  return sums;
}

void Product::run_epilogue(const Expr& i, const Expr& j, loops::Ref sum) {
  matmul.epilogue(builder, coordinates(i, j), sum);
}

bool Product::streams_b() const { return columns.planned * matmul.depth.estimate() >= elements_in(kMinStreamedBytes); }

sym::Exprs Product::coordinates(const Expr& i, const Expr& j) const {
  sym::Exprs all = batch_;
  all.insert(all.end(), {i, j});
  return all;
}

}  // namespace fusee::kernels
