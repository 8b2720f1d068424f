// Chooses the kind of tile.
#include "kernels/matmul.h"

#include <algorithm>
#include <set>
#include <utility>

#include "kernels/product.h"

namespace fusee::kernels {
namespace {

using sym::Expr;

/// From here on, packing a transposed b costs less than totalling the lanes of each result.
constexpr int64_t kRowsToPack = 48;
/// Packing is paid for each step of the depth, and totalling for each row.
constexpr int64_t kDepthPerRow = 10;

bool suits_dot_tiles(const Product& product) {
  const Cut& rows = product.rows;
  const Cut& columns = product.columns;
  if (product.a.column_stride() != 1) return false;
  // The few columns of a row-major b are picked apart by shuffles.
  if (product.b.row_stride() != 1)
    return product.b.row_stride() == columns.planned && 4 * columns.planned <= product.lanes;
  if (rows.planned <= 4 || 2 * columns.planned <= product.lanes || !product.b.column_stride()) return true;
  return product.matmul.depth.estimate() >= kDepthPerRow * rows.planned && rows.planned < kRowsToPack;
}

/// The same product, as that of the transposes in the other order.
Matmul transposed(const Matmul& matmul) {
  const auto rank = static_cast<int>(matmul.sizes.size());
  const auto flipped = [](sym::Exprs exprs) {
    std::swap(exprs.end()[-2], exprs.back());
    return exprs;
  };
  const auto transpose = [&](const Operand& operand, const Expr& rows, const Expr& columns) {
    return Operand{operand.buffer, operand.address.substitute([&](int id) -> std::optional<Expr> {
                     if (id < rank - 2) return std::nullopt;
                     return id == rank - 2 ? Expr::index(rank - 1, rows) : Expr::index(rank - 2, columns);
                   })};
  };
  Matmul result = matmul;
  result.sizes = flipped(matmul.sizes);
  result.a = transpose(matmul.b, matmul.depth, matmul.sizes.back());
  result.b = transpose(matmul.a, matmul.sizes[rank - 2], matmul.depth);
  result.epilogue = [&matmul, flipped](loops::Builder& builder, const sym::Exprs& at, loops::Ref sum) {
    matmul.epilogue(builder, flipped(at), sum);
  };
  return result;
}

loops::Nest build_as_it_is(const Matmul& matmul, const loops::Target& target, sym::Scope* scope) {
  Product product(matmul, target);
  // A layer's weight is most of the work, and worth a program for few rows and one for many.
  const bool is_layer = !product.rows.size.is_constant() && product.columns.size.is_constant() && product.streams_b();
  if (is_layer && scope->less(product.rows.size, kRowsToPack)) {
    product.rows.planned = kFewRows;
    product.rows.largest = kRowsToPack - 1;
  }
  suits_dot_tiles(product) ? add_dot_tiles(product) : add_row_tiles(product);
  return std::move(product).finish();
}

}  // namespace

loops::Nest build(const Matmul& matmul, const loops::Target& target, sym::Scope* scope) {
  const auto rank = static_cast<int>(matmul.sizes.size());
  const int64_t columns = matmul.sizes.back().estimate();
  const bool has_lanes_down_rows =
      matmul.a.address.stride(rank - 2) == 1 && matmul.sizes[rank - 2].estimate() > columns;
  const bool is_narrow = columns * size_of(matmul.dtype) < target.vector_bytes;
  return build_as_it_is(has_lanes_down_rows && is_narrow && !matmul.decoder ? transposed(matmul) : matmul, target,
                        scope);
}

double cost(const Matmul& matmul, const loops::Target& target) {
  // With few rows it is the loads of b that count.
  const auto rows = static_cast<double>(matmul.sizes.end()[-2].estimate());
  const double each = static_cast<double>(matmul.depth.estimate()) * (rows + 1) / rows + matmul.epilogue_cost;
  return static_cast<double>(sym::product(matmul.sizes).estimate()) * each * size_of(matmul.dtype) /
         target.vector_bytes;
}

std::vector<int64_t> periods_of(const Expr& address, int axis) {
  std::set<int64_t> periods;
  address.for_each_atom([&](const sym::Atom& atom) {
    const bool divides = atom.kind == sym::Atom::Kind::FloorDiv || atom.kind == sym::Atom::Kind::Mod;
    if (divides && atom.rhs.is_constant() && atom.lhs.stride(axis) == 1) periods.insert(atom.rhs.value());
  });
  return {periods.begin(), periods.end()};
}

int64_t fit_width(int64_t width, int64_t columns, int64_t lanes) {
  const auto covered = [&](int64_t by) { return divide_up(columns, by) * by; };
  while (width > lanes && covered(width) * 7 > covered(lanes) * 8) width /= 2;
  return width;
}

int64_t panel_width(scalar::DType dtype, const loops::Target& target) {
  return int64_t{target.vector_registers} / 8 * target.vector_bytes / size_of(dtype);
}

}  // namespace fusee::kernels
