// A few rows of the weight stay in the first cache while all rows of the block pass, and the next few are fetched.
#include <algorithm>
#include <numeric>
#include <vector>

#include "kernels/product.h"

namespace fusee::kernels {
namespace {

using loops::Ref;
using sym::Expr;

constexpr int64_t kMaxBlockColumns = 128;
/// A block's rows of a stay in the second cache.
constexpr int64_t kMaxRowBytes = 384 << 10;
constexpr int64_t kMaxBlockRows = 192;

class DotTiles {
 public:
  explicit DotTiles(Product& product)
      : product_(product), builder_(product.builder), rows_(product.rows), columns_(product.columns) {
    // Decoding takes the registers of a row.
    rows_.limit_tile((product.target.vector_registers >= 32 ? 6 : 3) - (product.matmul.decoder ? 1 : 0));
    const int64_t block_rows = product.elements_in(kMaxRowBytes) / product.matmul.depth.estimate();
    rows_.limit_block(divide_up(std::clamp<int64_t>(block_rows, 1, kMaxBlockRows), rows_.tile));
    columns_.tile = std::min<int64_t>(rows_.tile == 1 ? 8 : 4, power_of_two_from(columns_.planned));
    columns_.limit_block(kMaxBlockColumns / columns_.tile);
    columns_.may_overlap = false;
  }

  void build() {
    product_.open_tasks(kTasksPerThread);
    builder_.vacate_registers();
    const int64_t width = columns_.tiles_per_block * columns_.tile;
    const int sums = product_.local(rows_.tiles_per_block * rows_.tile * width);
    const Expr first_column = columns_.first_tile(product_.column_block) * columns_.tile;

    const Expr across = builder_.open({.extent = columns_.tiles_in(product_.column_block)}) * columns_.tile;
    Expr down = open_rows();
    const std::vector<Ref> totals = multiply(start_of(down), first_column + across);
    const Expr lane = open_lanes();
    for (int64_t i = 0; i < rows_.tile; ++i)
      builder_.store(sums, (down * rows_.tile + i) * width + across + lane,
                     is_in_stretches() ? builder_.total(totals[i]) : totals_of(totals, i));
    close(3);

    const Expr count = sym::min(columns_.tiles_in(product_.column_block) * columns_.tile, columns_.size - first_column);
    const Expr j =
        builder_.open({.extent = count, .lanes = static_cast<int>(std::min(product_.lanes, power_of_two_from(width)))});
    down = open_rows();
    const Expr i = builder_.open({.extent = rows_.width_from(start_of(down))});
    product_.run_epilogue(start_of(down) + i, first_column + j,
                          builder_.load(sums, product_.matmul.dtype, (down * rows_.tile + i) * width + j));
    close(3);
  }

 private:
  Expr open_rows() { return builder_.open({.extent = rows_.tiles_in(product_.row_block)}); }
  Expr start_of(const Expr& tile) const { return rows_.start_of(rows_.first_tile(product_.row_block) + tile); }
  /// A loop of one step, with a lane for each column of a tile.
  Expr open_lanes() { return builder_.open({.extent = columns_.tile, .lanes = static_cast<int>(columns_.tile)}); }

  void close(int count) {
    for (; count > 0; --count) builder_.close();
  }

  int64_t stretch() const { return kMaxChain * product_.lanes; }

  Ref totals_of(const std::vector<Ref>& sums, int64_t i) {
    return builder_.totals({sums.begin() + i * columns_.tile, sums.begin() + (i + 1) * columns_.tile});
  }

  bool is_in_stretches() const { return product_.matmul.depth.bounds().hi > stretch(); }

  /// The length of the runs into which the depth is cut, so that a decoder loads each scale once. Zero for none.
  int64_t steps_per_scale() const {
    const int64_t group = product_.matmul.decoder ? product_.matmul.decoder->group : 0;
    const int64_t run = is_in_stretches() ? std::gcd(group, stretch()) : group;
    return group > 0 && sym::mod(product_.matmul.depth, run) == 0 ? run : 0;
  }

  /// An accumulator for each element of the tile, row by row, over a stretch of the depth.
  std::vector<Ref> sum_stretch(const Expr& row, const Expr& column, const Expr& start, const Expr& extent) {
    const int64_t width = std::min(columns_.tile, columns_.planned);
    std::vector<Ref> sums = product_.accumulators(rows_.tile * columns_.tile);
    const int64_t group = steps_per_scale();
    const Expr run = group > 0 ? group : extent;
    const Expr first = start + builder_.open({.extent = group > 0 ? sym::floor_div(extent, group) : 1}) * run;
    const auto lanes = static_cast<int>(power_of_two_from(std::min(product_.lanes, run.bounds().hi)));
    const Expr k = first + builder_.open({.extent = run, .lanes = lanes});
    for (int64_t j = 0; j < columns_.tile; ++j) {
      if (product_.streams_b()) product_.b.prefetch(k, column + columns_.tile + j);
      const Ref b = product_.b.load(k, columns_.at(column, j));
      for (int64_t i = 0; i < rows_.tile; ++i) {
        Ref& sum = sums[i * columns_.tile + j];
        j < width ? builder_.accumulate(sum, {product_.a.load(rows_.at(row, i), k), b})
                  : void(sum = sums[i * columns_.tile]);
      }
    }
    close(2);
    return sums;
  }

  /// In stretches, the accumulators are one to a row, with a lane for each column.
  std::vector<Ref> multiply(const Expr& row, const Expr& column) {
    const Expr& depth = product_.matmul.depth;
    if (!is_in_stretches()) return sum_stretch(row, column, 0, depth);
    std::vector<Ref> sums = product_.accumulators(rows_.tile);
    const Expr start = builder_.open({.extent = sym::ceil_div(depth, stretch())}) * stretch();
    const std::vector<Ref> parts = sum_stretch(row, column, start, sym::min(stretch(), depth - start));
    open_lanes();
    for (int64_t i = 0; i < rows_.tile; ++i) builder_.accumulate(sums[i], {totals_of(parts, i)});
    close(2);
    return sums;
  }

  Product& product_;
  loops::Builder& builder_;
  Cut& rows_;
  Cut& columns_;
};

}  // namespace

void add_dot_tiles(Product& product) { DotTiles(product).build(); }

}  // namespace fusee::kernels
