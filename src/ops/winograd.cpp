#include "ops/winograd.h"

#include "ops/functions.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace fusee::ops {
namespace {

const Exprs kPoints{4, 4};

/// Over points, tiles and channels. Along each side the points are d0 - d2, d1 + d2, d1 - d2 and d1 - d3.
Value transformed_image(Value image, const Exprs& tiles) {
  const Exprs sizes{sym::product(kPoints), sym::product(tiles), image.size(1)};
  const Exprs at = axes(sizes);
  const Exprs point = unflatten(at[0], kPoints);
  const Exprs tile = unflatten(at[1], tiles);
  const auto side = [&](int dim, const auto& element) {
    const Value sign = where(iota(image.graph(), sizes, point[dim]) == 1, image.constant(1), -1);
    const Expr corner = 2 * tile[dim + 1];
    return multiply_add(element(corner + sym::max(point[dim], 2)), sign, element(corner + sym::min(point[dim], 1)));
  };
  return side(0, [&](const Expr& row) {
    return side(1, [&](const Expr& column) { return remap(image, sizes, {tile[0], at[2], row, column}); });
  });
}

/// Over points, inputs and outputs. Along each side the points are g0, (g0 + g1 + g2) / 2, (g1 - g0 - g2) / 2 and g2.
Value transformed_weight(Value weight) {
  const Exprs kernel{3, 3};
  const Exprs sizes{sym::product(kPoints), sym::product(kernel)};
  const auto side = [&](int dim) {
    const Value point = iota(weight.graph(), sizes, unflatten(axes(sizes)[0], kPoints)[dim]);
    const Value tap = iota(weight.graph(), sizes, unflatten(axes(sizes)[1], kernel)[dim]);
    const Value half = where((point == 2) & (tap != 1), weight.constant(-0.5), 0.5);
    return where((point == 0) | (point == 3), (3 * tap == 2 * point).to(weight.dtype()), half);
  };
  const Exprs right{weight.size(1), sizes[1], weight.size(0)};
  const Exprs at = axes(right);
  const Exprs tap = unflatten(at[1], kernel);
  const Value left = expand(side(0) * side(1), {weight.size(1), sizes[0], sizes[1]});
  return transpose(matmul(left, remap(weight, right, {at[2], at[0], tap[0], tap[1]}), std::nullopt), 0, 1);
}

/// Along each side the two pixels are m0 + m1 + m2 and m1 - m2 - m3.
Value pixels_from(Value products, const Exprs& tiles, const Exprs& sizes) {
  const Exprs at = axes(sizes);
  const Expr tile = flatten(Exprs{at[0], sym::floor_div(at[2], 2), sym::floor_div(at[3], 2)}, tiles);
  const auto side = [&](int dim, const auto& element) {
    const Expr first = sym::mod(at[dim + 2], 2);
    const Value sign = iota(products.graph(), sizes, 1 - 2 * first).to(products.dtype());
    return multiply_add(element(first + 1) + element(first + 2), sign, element(first));
  };
  return side(0, [&](const Expr& row) {
    return side(1, [&](const Expr& column) {
      return remap(products, sizes, {flatten(Exprs{row, column}, kPoints), tile, at[1]});
    });
  });
}

}  // namespace

Value winograd(const Convolution& convolution) {
  const Exprs& sizes = convolution.sizes;
  const Exprs tiles{sizes[0], sym::ceil_div(sizes[2], 2), sym::ceil_div(sizes[3], 2)};
  const Value products =
      matmul(transformed_image(convolution.image, tiles), transformed_weight(convolution.weight), std::nullopt);
  const Value result = pixels_from(products, tiles, sizes);
  // The transforms can turn an infinity into NaN, so eager answers where either shows.
  require(abs(result) < kInfinity);
  return convolution.bias ? result + along(*convolution.bias, 1, result.rank()) : result;
}

}  // namespace fusee::ops
