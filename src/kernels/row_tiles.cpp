// The columns of b under one tile, a *panel*, are taken in *chunks* of the depth that stay near the
// first cache while all rows of the block pass. A chunk whose rows are not contiguous, or lie far apart, is first
// packed on the stack. Meanwhile the next chunk is fetched, a line or so with each step, so that a weight comes from
// memory for free.
#include <algorithm>
#include <numeric>
#include <ranges>
#include <vector>

#include "kernels/product.h"

namespace fusee::kernels {
namespace {

using loops::Ref;
using sym::Expr;

/// Each row of a tile takes a general register for its address.
constexpr int64_t kMaxRows = 8;
constexpr int64_t kSweptRows = 16;
constexpr int64_t kMaxSumBytes = 128 << 10;

class RowTiles {
 public:
  explicit RowTiles(Product& product)
      : product_(product), builder_(product.builder), rows_(product.rows), columns_(product.columns) {
    choose_tile();
    choose_block();
    choose_chunk();
  }

  void build() {
    product_.open_tasks(sweeps_rows() ? 1 : kTasksPerThread);
    if (packs()) packed_ = product_.local(chunk_ * columns_.tile);
    const int64_t tiles = chunks() == 1 ? 1 : rows_.tiles_per_block * columns_.tiles_per_block;
    sums_ = product_.local(tiles * rows_.tile * columns_.tile);

    chunk_index_ = builder_.open({.extent = chunks()});
    across_ = builder_.open({.extent = columns_.tiles_in(product_.column_block)});
    column_ = columns_.start_of(columns_.first_tile(product_.column_block) + across_);
    if (packed_ >= 0) pack();
    const Expr down = builder_.open({.extent = rows_.tiles_in(product_.row_block)});
    const Expr row = rows_.start_of(rows_.first_tile(product_.row_block) + down);
    const Expr slot = chunks() == 1 ? 0 : (across_ * rows_.tiles_per_block + down) * rows_.tile;
    multiply(row, down, slot);
    finish(row, slot);
    builder_.close();
    builder_.close();
    builder_.close();
  }

 private:
  bool is_in_panels() const { return !product_.matmul.decoder && !product_.b.column_periods().empty(); }

  bool packs() const {
    if (is_in_panels()) return false;
    if (product_.b.column_stride() != 1) return true;
    if (product_.matmul.decoder) return rows_.tiles_per_block > 1;
    const bool is_far_apart = product_.b.row_stride().value_or(INT64_MAX) > 2 * columns_.tile;
    return is_far_apart && !sweeps_rows() && rows_.tiles_per_block > 4;
  }

  void choose_tile() {
    const int64_t lanes = product_.lanes;
    const int registers = product_.target.vector_registers;
    if (is_in_panels()) {
      const int64_t width = product_.b.column_periods().front();
      columns_.tile = std::max(lanes, std::gcd(width, panel_width(product_.matmul.dtype, product_.target)));
      columns_.may_overlap = false;
    } else {
      // With few rows, it takes more columns to keep the multipliers busy.
      const int64_t widest = lanes * registers / (rows_.planned <= 3 && !sweeps_rows() ? 4 : 8);
      const int64_t tile = fit_width(widest, columns_.planned, lanes);
      columns_.tile = std::min(tile, power_of_two_from(columns_.planned));
    }
    const int64_t vectors = divide_up(columns_.tile, lanes);
    rows_.limit_tile(std::clamp<int64_t>((registers - vectors - 1) / vectors, 1, kMaxRows));
  }

  /// Memory is fastest when the rows of such a b are read in long runs, so its blocks are many tiles wide.
  bool streams_rows() const {
    return product_.streams_b() && product_.b.column_stride() == 1 &&
           columns_.planned > panel_width(product_.matmul.dtype, product_.target);
  }
  /// Few rows leave the product waiting for b, which is then read in place, a few rows at a time.
  bool sweeps_rows() const { return streams_rows() && rows_.planned <= kFewRows; }

  void choose_block() {
    const int64_t tiles = product_.elements_in(kMaxSumBytes) / (rows_.tile * columns_.tile);
    rows_.limit_block(tiles);
    if (!streams_rows()) return;
    columns_.limit_block(tiles / rows_.tiles_per_block);
    columns_.cut_into(product_.target.threads);
  }

  /// Where a's address divides the depth, as a window's does, the depth is run through digit by digit.
  void choose_chunk() {
    const Expr& depth = product_.matmul.depth;
    for (const int64_t period : product_.a.column_periods()) {
      // A first digit that is too long for one chunk is taken in parts.
      const int64_t digit = period > 2 * kMaxChain && periods_.size() == 1 ? std::gcd(period, kMaxChain) : period;
      if (digit > 1 && digit <= 2 * kMaxChain && digit % periods_.back() == 0 && sym::mod(depth, digit) == 0)
        periods_.push_back(digit);
    }
    const int64_t unit = periods_.back();
    const int64_t most = divide_up(!sweeps_rows() ? kMaxChain : rows_.planned <= 3 ? kSweptRows / 2 : kSweptRows, unit);
    const int64_t units = depth.estimate() / unit;
    chunk_ = unit * (depth.is_constant() ? divide_up(units, divide_up(units, most)) : most);
  }

  Expr chunks() const { return sym::ceil_div(product_.matmul.depth, chunk_); }
  Expr chunk_start() const { return chunk_index_ * chunk_; }
  Expr chunk_size(int64_t unit) const {
    return sym::min(chunk_ / unit, sym::floor_div(product_.matmul.depth - chunk_start(), unit));
  }

  Expr open_columns(int64_t lanes) {
    return builder_.open(
        {.extent = columns_.width_from(column_), .lanes = static_cast<int>(std::min(lanes, columns_.tile))});
  }

  void pack() {
    const Product::Matrix& b = product_.b;
    // Neighbouring rows of a transposed b are loaded together, as tiles.
    const bool is_whole =
        chunk_ % loops::kTileColumns == 0 && sym::mod(product_.matmul.depth, loops::kTileColumns) == 0;
    const bool transposes = b.row_stride() == 1 && (is_whole || chunk_size(1).bounds().lo >= loops::kTileColumns);
    const int64_t together = transposes ? loops::kTileColumns : 1;
    const Expr j = open_columns(b.column_stride() == 1 ? columns_.tile : product_.lanes);
    const Expr step = builder_.open({.extent = sym::ceil_div(chunk_size(1), together)}) * together;
    const Expr k = transposes && !is_whole ? sym::min(step, chunk_size(1) - together) : step;
    for (int64_t i = 0; i < together; ++i)
      builder_.store(packed_, (k + i) * columns_.tile + j, b.load(chunk_start() + k + i, column_ + j));
    builder_.close();
    builder_.close();
  }

  /// The first row and column of the part of b that follows this one. The last is followed by the next block's first.
  std::pair<Expr, Expr> next_chunk() const {
    const Expr width = columns_.tiles_in(product_.column_block);
    const Expr wraps = sweeps_rows() ? 1 : sym::max(across_ + 2 - width, 0);
    const Expr ends = sym::floor_div(chunk_index_ + wraps, chunks());
    const Expr move = sweeps_rows() ? 0 : 1 + (ends - wraps) * width;
    return {sym::mod(chunk_index_ + wraps, chunks()) * chunk_, column_ + move * columns_.tile};
  }

  /// The tiles of a block share the lines of the next chunk.
  void prefetch(const Expr& tile, const Expr& k) {
    const int64_t line = loops::kCacheLine / size_of(product_.b.dtype());
    const int64_t lines = divide_up(columns_.tile, line);
    const int64_t at_once = divide_up(lines, std::min(rows_.tiles_per_block, rows_.planned_tiles()));
    const auto [first, column] = next_chunk();
    const bool is_transposed = product_.b.row_stride() == 1;
    const int64_t per_run = is_transposed ? divide_up(chunk_, line) : lines;
    for (int64_t i = 0; i < at_once; ++i) {
      const Expr number = (sym::mod(tile, divide_up(lines, at_once)) * chunk_ + k) * at_once + i;
      const Expr run = sym::floor_div(number, per_run);
      // A weight mapped from a file is not aligned. Then the line that a run starts in has come with the run before.
      const Expr last = sym::mod(number, per_run) * line + line - 1;
      is_transposed ? product_.b.prefetch(first + last, column + run) : product_.b.prefetch(first + run, column + last);
    }
  }

  void multiply(const Expr& row, const Expr& tile, const Expr& slot) {
    const scalar::DType dtype = product_.matmul.dtype;
    builder_.vacate_registers();
    const Expr j = open_columns(columns_.tile);
    const std::vector<Ref> sums = product_.accumulators(rows_.tile);
    Expr k = builder_.open({.extent = chunk_size(periods_.back())}) * periods_.back();
    for (size_t digit = periods_.size() - 1; digit > 0; --digit)
      k = k + builder_.open({.extent = periods_[digit] / periods_[digit - 1]}) * periods_[digit - 1];
    if (product_.streams_b()) prefetch(tile, k);
    const Ref b = packed_ >= 0 ? builder_.load(packed_, dtype, k * columns_.tile + j)
                               : product_.b.load(chunk_start() + k, column_ + j);
    for (int64_t i = 0; i < rows_.tile; ++i)
      builder_.accumulate(sums[i], {product_.a.load(rows_.at(row, i), chunk_start() + k), b});
    for (size_t digit = 0; digit < periods_.size(); ++digit) builder_.close();

    const Ref is_first = builder_.within(chunk_index_, 1);
    for (int64_t i = 0; i < rows_.tile; ++i) {
      const Expr place = (slot + i) * columns_.tile + j;
      const Ref part = builder_.total(sums[i]);
      const Ref so_far = builder_.compute(scalar::Op::Add, dtype, {builder_.load(sums_, dtype, place), part});
      builder_.store(sums_, place, builder_.compute(scalar::Op::Select, dtype, {is_first, part, so_far}));
    }
    builder_.close();
  }

  /// A loop of its own, so that the epilogue's code is there once and not for each register.
  void finish(const Expr& row, const Expr& slot) {
    builder_.open({.extent = sym::max(chunk_index_ + 2 - chunks(), 0)});
    const Expr j = open_columns(product_.lanes);
    const Expr i = builder_.open({.extent = rows_.width_from(row)});
    product_.run_epilogue(row + i, column_ + j,
                          builder_.load(sums_, product_.matmul.dtype, (slot + i) * columns_.tile + j));
    builder_.close();
    builder_.close();
    builder_.close();
  }

  Product& product_;
  loops::Builder& builder_;
  Cut& rows_;
  Cut& columns_;
  std::vector<int64_t> periods_{1};
  int64_t chunk_ = 1;
  int packed_ = -1;
  int sums_ = -1;
  Expr across_;
  Expr column_;
  Expr chunk_index_;
};

}  // namespace

void add_row_tiles(Product& product) { RowTiles(product).build(); }

}  // namespace fusee::kernels
