// No product here unfolds the image: its kernel reads the windows through their map.
#include "ops/convolution.h"

#include <algorithm>
#include <numeric>

#include "ops/functions.h"
#include "ops/movement.h"
#include "ops/product.h"
#include "ops/reduce.h"

namespace fusee::ops {
namespace {

using graph::Type;

constexpr int64_t kMaxStencilTaps = 49;
constexpr int64_t kFewTaps = 9;
/// With fewer channels, the lanes of a stencil do not run along them.
constexpr int64_t kMinLaneChannels = 8;

/// The channel within its group, and the tap, of one term of the sum. Terms are numbered as the weight lies in memory.
Exprs term_of(Value weight, const Expr& number) {
  std::vector<int> order = weight.type().order();
  std::erase(order, 0);
  Exprs sizes;
  for (const int dim : order) sizes.push_back(weight.size(dim));
  const Exprs digits = unflatten(number, sizes);
  Exprs term(order.size());
  for (size_t i = 0; i < order.size(); ++i) term[order[i] - 1] = digits[i];
  return term;
}

/// Where in the image a term of a pixel lies.
Exprs source_of(const Convolution& convolution, const Expr& batch, const Expr& group, std::span<const Expr> pixel,
                const Exprs& term) {
  Exprs map{batch, group * convolution.inputs_per_group() + term[0]};
  for (size_t dim = 0; dim < pixel.size(); ++dim)
    map.push_back(pixel[dim] * convolution.stride[dim] + term[dim + 1] * convolution.dilation[dim]);
  return map;
}

/// For each tap its factors, which broadcast over an image. They are views of a copy in which they are contiguous.
Values factors_by_tap(Value weight, int64_t taps) {
  const Expr channels = weight.size(0);
  Exprs sizes(weight.rank(), 1);
  sizes[1] = channels;
  const bool is_copied = channels.value() >= kMinLaneChannels;
  Value table = reshape(weight, {channels, taps});
  if (is_copied) table = copy_as(table, Type::dense(weight.dtype(), table.sizes(), std::array{1, 0}));
  Values factors;
  for (int64_t tap = 0; tap < taps; ++tap) {
    factors.push_back(is_copied ? view(table, sizes, tap * channels) : remap(table, sizes, {axes(sizes)[1], tap}));
  }
  return factors;
}

/// Written out tap by tap, as pointwise operations that follow the image's layout. Needs one input per group.
Value stencil(const Convolution& convolution) {
  const Value image = convolution.image.widened();
  const Exprs weight_sizes = convolution.weight.sizes();
  const Values factors = factors_by_tap(convolution.weight.widened(), convolution.depth());
  const Exprs at = axes(convolution.sizes);
  const Expr group = sym::floor_div(at[1], convolution.outputs_per_group());

  std::optional<Value> total;
  if (convolution.bias) total = along(convolution.bias->widened(), 1, image.rank());
  // Each row of taps is a chain of its own, so that they do not all wait on each other.
  std::optional<Value> row;
  for (int64_t tap = 0; tap < convolution.depth(); ++tap) {
    const Exprs term = unflatten(tap, std::span(weight_sizes).subspan(1));
    const Value element = remap(image, convolution.sizes, source_of(convolution, at[0], group, pixels_of(at), term));
    row = row ? multiply_add(element, factors[tap], *row) : element * factors[tap];
    if (term.back() + 1 != weight_sizes.back()) continue;
    total = total ? *total + *row : *row;
    row.reset();
  }
  return *total;
}

/// The windows of all images times the weight. The lanes run along the channels, which end up last in memory.
Value product_along_channels(const Convolution& convolution) {
  const int64_t outputs = convolution.outputs_per_group();
  const Exprs places = places_of(convolution.sizes);

  const Exprs left{convolution.groups(), sym::product(places), convolution.depth()};
  const Exprs l = axes(left);
  const Exprs place = unflatten(l[1], places);
  const Value windows =
      remap(convolution.image, left,
            source_of(convolution, place[0], l[0], std::span(place).subspan(1), term_of(convolution.weight, l[2])));

  const Exprs right{convolution.groups(), convolution.depth(), outputs};
  const Exprs r = axes(right);
  const Value weight =
      remap(convolution.weight, right, joined({r[0] * outputs + r[2]}, term_of(convolution.weight, r[1])));

  std::optional<Value> bias;
  if (convolution.bias) bias = reshape(*convolution.bias, {convolution.groups(), 1, outputs});
  const Exprs at = axes(convolution.sizes);
  return remap(matmul(windows, weight, bias), convolution.sizes,
               {sym::floor_div(at[1], outputs), flatten(places_of(at), places), sym::mod(at[1], outputs)});
}

/// The weight times the windows of each row of an image. The lanes run along that row.
Value product_along_rows(const Convolution& convolution) {
  const int64_t outputs = convolution.outputs_per_group();
  const std::span<const Expr> pixels = pixels_of(convolution.sizes);
  // Where each pixel reads only itself, a whole image is one row.
  const bool is_one_row =
      convolution.depth() == convolution.inputs_per_group() && std::ranges::max(convolution.stride) == 1;
  const size_t cut = is_one_row ? 0 : pixels.size() - 1;
  const auto operand_sizes = [&](const Expr& rows, const Expr& columns) {
    return Exprs{convolution.sizes[0], convolution.groups(), sym::product(pixels.first(cut)), rows, columns};
  };

  const Exprs left = operand_sizes(outputs, convolution.depth());
  const Exprs l = axes(left);
  const Value weight =
      remap(convolution.weight, left, joined({l[1] * outputs + l[3]}, term_of(convolution.weight, l[4])));

  const Exprs right = operand_sizes(convolution.depth(), sym::product(pixels.subspan(cut)));
  const Exprs r = axes(right);
  const Exprs pixel = joined(unflatten(r[2], pixels.first(cut)), unflatten(r[4], pixels.subspan(cut)));
  const Value windows =
      remap(convolution.image, right, source_of(convolution, r[0], r[1], pixel, term_of(convolution.weight, r[3])));

  std::optional<Value> bias;
  if (convolution.bias) bias = reshape(*convolution.bias, {convolution.groups(), 1, outputs, 1});
  const Exprs at = axes(convolution.sizes);
  return remap(matmul(weight, windows, bias), convolution.sizes,
               {at[0], sym::floor_div(at[1], outputs), flatten(pixels_of(at).first(cut), pixels.first(cut)),
                sym::mod(at[1], outputs), flatten(pixels_of(at).subspan(cut), pixels.subspan(cut))});
}

/// Each tap of a depthwise kernel is a sum of its own, over the places at which it met the image.
Value gradient_by_sums(const Convolution& convolution, Value gradient) {
  const Exprs kernel = convolution.weight.sizes();
  const int rank = gradient.rank();
  const Exprs sizes = joined(convolution.sizes, pixels_of(kernel));
  const Exprs at = axes(sizes);
  const Exprs term = joined({0}, std::span(at).subspan(rank));
  const Expr group = sym::floor_div(at[1], convolution.outputs_per_group());
  const Value windows =
      remap(convolution.image, sizes, source_of(convolution, at[0], group, pixels_of(at).first(rank - 2), term));
  return reshape(sum_over_places(remap(gradient, sizes, axes(convolution.sizes)) * windows, rank), kernel);
}

/// The windows, a row for each term, times the gradient. The depth runs through all places, and the lanes along the
/// outputs.
Value gradient_by_product(const Convolution& convolution, Value gradient) {
  const Exprs kernel = convolution.weight.sizes();
  const int64_t outputs = convolution.outputs_per_group();
  const Exprs places = places_of(convolution.sizes);
  // The channel is a term's last digit, as neighbouring rows then share lines of the image.
  const Exprs digits = joined({kernel.begin() + 2, kernel.end()}, std::span(kernel).subspan(1, 1));
  const Expr parts = parts_of_depth(convolution.weight.numel(), sym::product(places), places[0]);
  Exprs part = places;
  part[0] = sym::floor_div(places[0], parts);
  const auto place_of = [&](const Expr& index, const Expr& number) {
    Exprs place = unflatten(number, part);
    place[0] = place[0] + index * part[0];
    return place;
  };

  const Exprs left{parts, convolution.groups(), convolution.depth(), sym::product(part)};
  const Exprs l = axes(left);
  Exprs term = unflatten(l[2], digits);
  std::rotate(term.begin(), term.end() - 1, term.end());
  const Exprs place = place_of(l[0], l[3]);
  const Value windows =
      remap(convolution.image, left, source_of(convolution, place[0], l[1], std::span(place).subspan(1), term));

  const Exprs right{parts, convolution.groups(), sym::product(part), outputs};
  const Exprs r = axes(right);
  const Exprs output = with_channel(place_of(r[0], r[2]), r[1] * outputs + r[3]);

  const Exprs at = axes(kernel);
  const Expr row = flatten(joined({at.begin() + 2, at.end()}, std::span(at).subspan(1, 1)), digits);
  return remap(sum(matmul(windows, remap(gradient, right, output), std::nullopt), {0}), kernel,
               {0, sym::floor_div(at[0], outputs), row, sym::mod(at[0], outputs)});
}

}  // namespace

Value sum_over_places(Value x, int rank) {
  Dims places(rank);
  std::iota(places.begin(), places.end(), 0);
  std::erase(places, 1);
  return squeeze(sum(x, places), places);
}

Value padded(Value x, const Ints& before, Exprs sizes) {
  Exprs map = axes(sizes);
  for (int dim = 2; dim < x.rank(); ++dim) map[dim] = map[dim] - before[dim - 2];
  return pad(x, std::move(sizes), std::move(map), 0);
}

Value padded(Value x, const Ints& padding) {
  Exprs sizes = x.sizes();
  for (int dim = 2; dim < x.rank(); ++dim) sizes[dim] = sizes[dim] + 2 * padding[dim - 2];
  return padded(x, padding, std::move(sizes));
}

Value convolve(const Convolution& convolution) {
  const int64_t outputs = convolution.outputs_per_group();
  const bool is_narrow = outputs < kFewChannels;
  const bool has_rows = convolution.image.type().strides.back() == 1 && convolution.stride.back() <= 2;
  const int64_t most_taps = is_narrow ? kMaxStencilTaps : has_rows && convolution.groups() > 1 ? kFewTaps : 0;
  if (convolution.inputs_per_group() == 1 && convolution.depth() <= most_taps) return stencil(convolution);
  decline_unless(!convolution.image.is_half());
  if (is_narrow && has_rows && convolution.sizes.back().estimate() > outputs) return product_along_rows(convolution);
  // A depthwise product would use one lane. ATen's run across the groups.
  decline_unless(outputs > 1 || convolution.groups() == 1);
  return product_along_channels(convolution);
}

Value weight_gradient(const Convolution& convolution, Value gradient) {
  const bool is_depthwise = convolution.inputs_per_group() == 1 && convolution.outputs_per_group() < kMinLaneChannels;
  return is_depthwise ? gradient_by_sums(convolution, gradient) : gradient_by_product(convolution, gradient);
}

}  // namespace fusee::ops
