#include "kernels/matmul.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "loops/builder.h"

namespace fusee::kernels {
namespace {

using loops::Ref;
using sym::Expr;

constexpr int64_t kBlockBytes = 192 << 10;
constexpr int64_t kMaxPanelBytes = 1 << 20;
/// Each row of a tile takes a general register for its address.
constexpr int64_t kMaxRows = 8;
/// A longer sum is made of partial sums this long, or it would drift further than BLAS's.
constexpr int64_t kMaxChain = 128;
constexpr int64_t kRowsToPack = 128;
constexpr int64_t kTasksPerThread = 4;
/// A size that varies may grow, and narrow tiles would then cost more than wide ones waste now.
constexpr int64_t kLeastPlanned = 64;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
int64_t round_up_to_power_of_two(int64_t n) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(n))); }

/// One dimension of the result, cut into tiles and blocks.
struct Cut {
  explicit Cut(Expr from)
      : size(std::move(from)), extent(size.is_constant() ? size.value() : std::max(size.estimate(), kLeastPlanned)) {}

  Expr size;
  /// The size that is planned for. The counts that follow are at that size.
  int64_t extent;
  int64_t tile = 1;
  int64_t tiles_per_block = 1;
  bool is_one_block = false;

  int64_t tiles() const { return divide_up(extent, tile); }
  int64_t blocks() const { return divide_up(tiles(), tiles_per_block); }
  /// Makes at least this many blocks, if there are as many tiles, and as even as can be.
  void cut_into(int64_t count) {
    tiles_per_block = divide_up(tiles(), std::min(count, tiles()));
    is_one_block = count == 1;
  }

  Expr block_count() const { return is_one_block ? 1 : sym::ceil_div(sym::ceil_div(size, tile), tiles_per_block); }
  Expr tiles_in(const Expr& block) const {
    const Expr all = sym::ceil_div(size, tile);
    return is_one_block ? all : sym::min(tiles_per_block, all - block * tiles_per_block);
  }
  bool fills_a_tile() const { return size.bounds().lo >= tile; }
  Expr start_of(const Expr& index) const { return fills_a_tile() ? sym::min(index * tile, size - tile) : index * tile; }
  /// How much of the tile that starts there is within the result.
  Expr width_from(const Expr& start) const { return fills_a_tile() ? tile : sym::min(tile, size - start); }
  Expr at(const Expr& start, int64_t i) const {
    return fills_a_tile() || i == 0 ? start + i : sym::min(start + i, size - 1);
  }
};

class MatmulBuilder {
 public:
  MatmulBuilder(const Matmul& matmul, const loops::Target& target, sym::Scope* scope)
      : matmul_(matmul),
        target_(target),
        scope_(scope),
        lanes_(target.vector_bytes / size_of(matmul.dtype)),
        depth_(matmul.depth.estimate()),
        rows_(matmul.sizes.end()[-2]),
        columns_(matmul.sizes.back()),
        a_(declare(matmul.a, false)),
        b_(declare(matmul.b, false)),
        result_(declare(matmul.result, true)) {
    if (matmul.addend) addend_ = declare(*matmul.addend, false);
  }

  loops::Nest build() && {
    const bool along_depth = suits_dot_tiles();
    along_depth ? choose_dot_tiles() : choose_row_tiles();
    open_tasks();
    along_depth ? dot_block() : row_block();
    builder_.close();
    return std::move(builder_).finish();
  }

 private:
  struct Matrix {
    const Strided* strided = nullptr;
    int buffer = -1;
    Expr start;
    Expr row;
    Expr column;

    Expr at(const Expr& i, const Expr& j) const { return start + i * row + j * column; }
  };

  Matrix declare(const Strided& strided, bool written) {
    return {&strided, builder_.add_buffer({.written = written, .tag = strided.buffer}), strided.offset,
            strided.strides.end()[-2], strided.strides.back()};
  }

  Ref load(const Matrix& matrix, const Expr& i, const Expr& j) {
    return builder_.load(matrix.buffer, matmul_.dtype, matrix.at(i, j));
  }

  void store(const Expr& i, const Expr& j, Ref sum) {
    if (addend_) sum = builder_.compute(scalar::Op::Add, matmul_.dtype, {sum, load(*addend_, i, j)});
    builder_.store(result_.buffer, result_.at(i, j), sum);
  }

  std::vector<Ref> accumulators(int64_t count) {
    std::vector<Ref> sums(count);
    for (Ref& sum : sums) sum = builder_.accumulator(scalar::Op::Add, matmul_.dtype);
    return sums;
  }

  /// Totalling the lanes of each result is cheaper than packing b, unless the depth is short or the rows are many.
  bool suits_dot_tiles() const {
    if (a_.column != 1 || b_.row != 1) return false;
    if (rows_.extent <= 4 || 2 * columns_.extent <= lanes_) return true;
    if (depth_ <= lanes_) return !can_pack(2 * lanes_);
    return columns_.extent < 4 * lanes_ || !can_pack(4 * lanes_) || !has_rows_to_pack();
  }

  bool can_pack(int64_t columns) const { return matmul_.depth.is_constant() && panel_bytes(columns) <= kMaxPanelBytes; }

  /// A layer's weight is most of the work, and worth a program for few rows and one for many.
  bool has_rows_to_pack() const {
    const bool is_layer = !rows_.size.is_constant() && columns_.size.is_constant();
    return is_layer ? scope_->at_most(kRowsToPack, rows_.size) : rows_.extent >= kRowsToPack;
  }

  /// Rows are shared evenly among the tiles, so that the last overlaps little.
  void limit_rows(int64_t most) {
    rows_.tile = rows_.size.is_constant() ? divide_up(rows_.extent, divide_up(rows_.extent, most)) : most;
  }

  void choose_dot_tiles() {
    limit_rows(target_.vector_registers >= 32 ? 6 : 3);
    columns_.tile = std::min<int64_t>(rows_.tile == 1 ? 8 : 4, round_up_to_power_of_two(columns_.extent));
    columns_.cut_into(divide_up(columns_.extent * depth_ * size_of(matmul_.dtype), kBlockBytes));
  }

  int64_t panel_bytes(int64_t columns) const { return depth_ * columns * size_of(matmul_.dtype); }

  void choose_row_tiles() {
    // The fewer the rows, the longer the runs of b that a tile can take, and memory likes long runs.
    int64_t vectors = target_.vector_registers / (rows_.extent == 1 ? 2 : rows_.extent <= 3 ? 4 : 8);
    const auto covered = [&](int64_t tile) { return divide_up(columns_.extent, tile) * tile; };
    const auto is_too_wide = [&](int64_t tile) {
      const bool wastes_lanes = covered(tile) * 7 > covered(lanes_) * 8;
      const bool outgrows_cache =
          rows_.extent > kMaxRows && tile > 2 * lanes_ && panel_bytes(tile) > kMaxPanelBytes / 2;
      return wastes_lanes || outgrows_cache;
    };
    while (vectors > 1 && is_too_wide(vectors * lanes_)) vectors /= 2;
    columns_.tile = std::min(vectors * lanes_, round_up_to_power_of_two(columns_.extent));
    limit_rows(std::clamp<int64_t>((target_.vector_registers - vectors - 1) / vectors, 1, kMaxRows));
  }

  /// Opens the loop over batches and blocks.
  void open_tasks() {
    const std::span<const Expr> batch = std::span(matmul_.sizes).first(matmul_.sizes.size() - 2);
    const int64_t batches = sym::product(batch).estimate();
    const bool threaded = cost(matmul_, target_) >= 2 * loops::kMinCostPerThread ||
                          !(sym::product(matmul_.sizes) * matmul_.depth).is_constant();
    const int64_t wanted = threaded ? divide_up(kTasksPerThread * target_.threads, batches) : 1;
    const auto round_to_threads = [&](int64_t count) {
      return threaded && batches == 1 ? divide_up(count, target_.threads) * target_.threads : count;
    };
    if (columns_.tiles_per_block > 1)
      columns_.cut_into(round_to_threads(std::max(columns_.blocks(), std::min(wanted, columns_.tiles() / 4))));
    const bool columns_suffice = columns_.blocks() >= wanted || (batches * columns_.blocks()) % target_.threads == 0;
    rows_.cut_into(columns_suffice ? 1 : round_to_threads(divide_up(wanted, columns_.blocks())));

    Expr task = builder_.open(
        {.extent = sym::product(batch) * rows_.block_count() * columns_.block_count(), .threaded = threaded});
    const auto next = [&](const Expr& extent) {
      return sym::mod(std::exchange(task, sym::floor_div(task, extent)), extent);
    };
    column_block_ = next(columns_.block_count());
    row_block_ = next(rows_.block_count());
    for (size_t dim = batch.size(); dim-- > 0;) {
      const Expr coordinate = next(batch[dim]);
      for (Matrix* matrix : {&a_, &b_, &result_, addend_ ? &*addend_ : nullptr}) {
        if (matrix != nullptr) matrix->start = matrix->start + coordinate * matrix->strided->strides[dim];
      }
    }
  }

  /// Runs `body` with the first coordinate of each tile of a block.
  void for_tiles(const Cut& cut, const Expr& block, const std::function<void(const Expr&)>& body) {
    body(cut.start_of(block * cut.tiles_per_block + builder_.open({.extent = cut.tiles_in(block)})));
    builder_.close();
  }

  /// Opens a loop of one step, with a lane for each column of a tile.
  Expr open_columns(const Expr& column) {
    return builder_.open({.extent = columns_.width_from(column), .lanes = static_cast<int>(columns_.tile)});
  }

  void dot_block() {
    for_tiles(rows_, row_block_, [&](const Expr& row) {
      for_tiles(columns_, column_block_, [&](const Expr& column) { dot_tile(row, column); });
    });
  }

  /// For each row of a dot tile, the accumulators of its columns over a stretch of the depth.
  std::vector<std::vector<Ref>> dot_sums(const Expr& row, const Expr& column, const Expr& start, const Expr& extent) {
    const int64_t width = columns_.width_from(column).bounds().hi;
    std::vector<std::vector<Ref>> sums(rows_.tile);
    for (std::vector<Ref>& of_row : sums) of_row = accumulators(width);
    const auto lanes = static_cast<int>(std::min(lanes_, round_up_to_power_of_two(depth_)));
    const Expr k = start + builder_.open({.extent = extent, .lanes = lanes});
    for (int64_t j = 0; j < width; ++j) {
      for (int64_t i = 0; i < rows_.tile; ++i)
        builder_.accumulate(sums[i][j], {load(a_, rows_.at(row, i), k), load(b_, k, columns_.at(column, j))});
    }
    builder_.close();
    for (std::vector<Ref>& of_row : sums) of_row.resize(columns_.tile, of_row.back());
    return sums;
  }

  void dot_tile(const Expr& row, const Expr& column) {
    const int64_t stretch = kMaxChain * lanes_;
    const Expr& depth = matmul_.depth;
    if (depth.bounds().hi <= stretch) {
      const std::vector<std::vector<Ref>> sums = dot_sums(row, column, 0, depth);
      return store_rows(row, column, [&](int64_t i) { return builder_.totals(sums[i]); });
    }
    const std::vector<Ref> sums = accumulators(rows_.tile);
    const Expr start = builder_.open({.extent = sym::ceil_div(depth, stretch)}) * stretch;
    const std::vector<std::vector<Ref>> parts = dot_sums(row, column, start, sym::min(stretch, depth - start));
    open_columns(column);
    for (int64_t i = 0; i < rows_.tile; ++i) builder_.accumulate(sums[i], {builder_.totals(parts[i])});
    builder_.close();
    builder_.close();
    store_rows(row, column, [&](int64_t i) { return builder_.total(sums[i]); });
  }

  void store_rows(const Expr& row, const Expr& column, const std::function<Ref(int64_t)>& sum_of_row) {
    const Expr j = column + open_columns(column);
    for (int64_t i = 0; i < rows_.tile; ++i) store(rows_.at(row, i), j, sum_of_row(i));
    builder_.close();
  }

  void row_block() {
    const bool is_scattered = b_.column != 1 || (b_.row.estimate() > 2 * columns_.tile && rows_.tiles_per_block > 4);
    const bool packs = is_scattered && (rows_.tiles_per_block > 1 || b_.row == 1) && can_pack(columns_.tile);
    for_tiles(columns_, column_block_, [&](const Expr& column) {
      const Matrix panel = packs ? pack(column) : Matrix{nullptr, b_.buffer, b_.at(0, column), b_.row, b_.column};
      for_tiles(rows_, row_block_, [&](const Expr& row) { row_tile(row, column, panel); });
    });
  }

  Matrix pack(const Expr& column) {
    const int local = builder_.add_buffer(
        {.space = loops::Buffer::Space::Local, .written = true, .local_bytes = panel_bytes(columns_.tile)});
    const Matrix panel{nullptr, local, 0, columns_.tile, 1};
    // Neighbouring rows of a transposed b are loaded together, as tiles.
    const int64_t rows = b_.row == 1 ? std::min<int64_t>(loops::kTileColumns, depth_) : 1;
    const Expr j =
        builder_.open({.extent = columns_.width_from(column),
                       .lanes = static_cast<int>(b_.column == 1 ? columns_.tile : std::min(lanes_, columns_.tile))});
    const Expr k = sym::min(builder_.open({.extent = divide_up(depth_, rows)}) * rows, depth_ - rows);
    for (int64_t row = 0; row < rows; ++row) builder_.store(local, panel.at(k + row, j), load(b_, k + row, column + j));
    builder_.close();
    builder_.close();
    return panel;
  }

  /// The sums of a row tile over a stretch of the depth.
  std::vector<Ref> row_sums(const Expr& row, const Expr& j, const Matrix& panel, const Expr& start,
                            const Expr& extent) {
    std::vector<Ref> sums = accumulators(rows_.tile);
    const Expr k = start + builder_.open({.extent = extent});
    const Ref b = load(panel, k, j);
    for (int64_t i = 0; i < rows_.tile; ++i) builder_.accumulate(sums[i], {load(a_, rows_.at(row, i), k), b});
    builder_.close();
    return sums;
  }

  void row_tile(const Expr& row, const Expr& column, const Matrix& panel) {
    const Expr j = open_columns(column);
    std::vector<Ref> sums;
    if (const Expr& depth = matmul_.depth; depth.bounds().hi <= kMaxChain) {
      sums = row_sums(row, j, panel, 0, depth);
    } else {
      sums = accumulators(rows_.tile);
      const Expr start = builder_.open({.extent = sym::ceil_div(depth, kMaxChain)}) * kMaxChain;
      const std::vector<Ref> parts = row_sums(row, j, panel, start, sym::min(kMaxChain, depth - start));
      for (int64_t i = 0; i < rows_.tile; ++i) builder_.accumulate(sums[i], {builder_.total(parts[i])});
      builder_.close();
    }
    for (int64_t i = 0; i < rows_.tile; ++i) store(rows_.at(row, i), column + j, builder_.total(sums[i]));
    builder_.close();
  }

  const Matmul& matmul_;
  const loops::Target& target_;
  sym::Scope* scope_;
  loops::Builder builder_;
  int64_t lanes_;
  int64_t depth_;
  Cut rows_;
  Cut columns_;
  Matrix a_;
  Matrix b_;
  Matrix result_;
  std::optional<Matrix> addend_;
  Expr row_block_;
  Expr column_block_;
};

/// The same product, as that of the transposes in the other order.
Matmul transposed(Matmul matmul) {
  const auto flip = [](sym::Exprs& exprs) { std::swap(exprs.end()[-2], exprs.back()); };
  std::swap(matmul.a, matmul.b);
  for (sym::Exprs* exprs : {&matmul.sizes, &matmul.a.strides, &matmul.b.strides, &matmul.result.strides}) flip(*exprs);
  if (matmul.addend) flip(matmul.addend->strides);
  return matmul;
}

}  // namespace

loops::Nest build(const Matmul& matmul, const loops::Target& target, sym::Scope* scope) {
  const int64_t columns = matmul.sizes.back().estimate();
  const bool has_lanes_down_rows = matmul.a.strides.end()[-2] == 1 && matmul.sizes.end()[-2].estimate() > columns;
  if (!has_lanes_down_rows || columns * size_of(matmul.dtype) >= target.vector_bytes)
    return MatmulBuilder(matmul, target, scope).build();
  return MatmulBuilder(transposed(matmul), target, scope).build();
}

double cost(const Matmul& matmul, const loops::Target& target) {
  // With few rows it is the loads of b that count.
  const auto rows = static_cast<double>(matmul.sizes.end()[-2].estimate());
  const auto products = static_cast<double>((sym::product(matmul.sizes) * matmul.depth).estimate());
  return products * (rows + 1) / rows * size_of(matmul.dtype) / target.vector_bytes;
}

}  // namespace fusee::kernels
