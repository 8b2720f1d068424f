// Resizing images, one dimension after another. Places and weights are computed at the size of that dimension.
// A gradient goes the other way through the same places.
#include <cmath>
#include <ranges>

#include "ops/functions.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/table.h"
#include "support/torch_version.h"

namespace fusee::ops {
namespace {

/// One dimension of a resize.
struct Resize {
  int dim = 0;
  Scalar from;
  Scalar to;
  std::optional<double> factor;  ///< The user's scale factor, which need not be `to / from` exactly.
  bool aligns_corners = false;

  /// The distance in the input between neighbours in the result.
  Scalar step() const {
    if (aligns_corners) return to > 1 ? (from - 1) / (to - 1) : 0.0;
    return factor && *factor > 0 ? 1 / *factor : from / to;
  }
  Exprs sizes(Value x, const Scalar& length) const {
    Exprs resized = x.sizes();
    resized[dim] = length.number().word();
    return resized;
  }
  Exprs sizes(Value x) const { return sizes(x, to); }
  Value places(Value x, ScalarType dtype) const { return iota(x.graph(), sizes(x), axes(sizes(x))[dim]).to(dtype); }
  /// The slices at whole `places`; those past an end are that end.
  Selection slices(Value x, Value places) const {
    Selection selection(sizes(x), axes(sizes(x)));
    selection.at[dim] = places.to(c10::kLong);
    return selection;
  }
  Value zeros_for_input(Value grad) const {
    return full(grad.graph(), graph::Type::dense(grad.dtype(), sizes(grad, from), grad.type().order()), 0);
  }
};

/// One of the slices of the input that each slice of the result is blended from.
struct Ingredient {
  Value place;
  Value weight;
};

using Recipe = std::vector<Ingredient> (*)(Value x, const Resize& resize);

struct Ratio {
  int64_t from = 0;
  int64_t to = 0;
};

/// Whether eager's float arithmetic picks the same elements as exact arithmetic, for places measured from `origin`.
bool rounds_harmlessly(const Ratio& sizes, double step, double origin) {
  for (int64_t i = 0; i < sizes.to; ++i) {
    const double place = static_cast<double>(i) + origin;
    const auto exact = static_cast<int64_t>(2 * place) * sizes.from / (2 * sizes.to);
    const auto in_float = static_cast<int64_t>(static_cast<float>(place) * static_cast<float>(step));
    if (in_float != exact || static_cast<int64_t>(static_cast<float>(place * step)) != exact) return false;
  }
  return true;
}

/// The step, where integer arithmetic picks the elements that eager does.
std::optional<Ratio> exact_step(const Resize& resize, double origin) {
  if (resize.from.is_constant() && resize.to.is_constant()) {
    const Ratio sizes{resize.from.pin(), resize.to.pin()};
    return rounds_harmlessly(sizes, resize.step().number().to_double(), origin) ? std::optional(sizes) : std::nullopt;
  }
  for (const int times : {2, 1}) {
    if (resize.to == times * resize.from && resize.step() == 1.0 / times) return Ratio{1, times};
  }
  return std::nullopt;
}

Expr exact_place(Value x, const Resize& resize, const Ratio& step, bool from_centres) {
  return sym::floor_div((2 * axes(resize.sizes(x))[resize.dim] + (from_centres ? 1 : 0)) * step.from, 2 * step.to);
}

/// For where there is no exact step.
Value nearest_places(Value x, const Resize& resize, bool from_centres) {
  // In these cases eager's choice depends on which of its kernels runs.
  decline_unless(x.dtype() != c10::kDouble && !from_centres && resize.to != resize.from &&
                 resize.to != 2 * resize.from);
  return resize.places(x, c10::kFloat) * resize.step();
}

template <bool kFromCentres>
Value nearest(Value x, const Resize& resize) {
  const std::optional<Ratio> step = exact_step(resize, kFromCentres ? 0.5 : 0);
  if (!step) return gather(x, resize.slices(x, nearest_places(x, resize, kFromCentres)));
  Exprs map = axes(resize.sizes(x));
  map[resize.dim] = exact_place(x, resize, *step, kFromCentres);
  return remap(x, resize.sizes(x), std::move(map));
}

/// Where each slice was repeated a whole number of times, it sums its copies along a further dimension.
template <bool kFromCentres>
Value nearest_backward(Value given, const Resize& resize) {
  const Value grad = given.widened();
  const std::optional<Ratio> step = exact_step(resize, kFromCentres ? 0.5 : 0);
  if (step && step->to % step->from == 0) {
    const int64_t copies = step->to / step->from;
    Exprs sizes = resize.sizes(grad, resize.from);
    sizes.emplace_back(copies);
    Exprs map = axes(sizes);
    map[resize.dim] = map[resize.dim] * copies + map.back();
    map.pop_back();
    const Dims last{grad.rank()};
    return squeeze(sum(remap(grad, std::move(sizes), std::move(map)), last), last);
  }
  const Value places = step ? iota(grad.graph(), grad.sizes(), exact_place(grad, resize, *step, kFromCentres))
                            : nearest_places(grad, resize, kFromCentres);
  return scatter(resize.zeros_for_input(grad), resize.slices(grad, places), grad, Op::Add);
}

/// Where in the input each element of the result lies.
Value source_places(Value x, const Resize& resize, bool is_fused = true) {
  decline_unless(x.is_float());
  const Value places = resize.places(x, x.dtype());
  if (resize.aligns_corners) return places * resize.step();
  return is_fused ? multiply_add(places + 0.5, resize.step(), -0.5) : (places + 0.5) * resize.step() - 0.5;
}

std::vector<Ingredient> linear(Value x, const Resize& resize) {
  constexpr bool kIsFused = !FUSEE_TORCH_IS_AT_LEAST(2, 15);
  const Value place =
      resize.from == resize.to ? resize.places(x, x.dtype()) : at_least(source_places(x, resize, kIsFused), 0);
  const Value below = floor(place);
  const Value weight = place - below;
  return {{below, 1 - weight}, {resize.from == resize.to ? below : below + 1, weight}};
}

/// Keys' cubic convolution, with eager's coefficient.
std::vector<Ingredient> cubic(Value x, const Resize& resize) {
  constexpr double kA = -0.75;
  const auto near = [](Value t) { return ((kA + 2) * t - (kA + 3)) * t * t + 1; };
  const auto far = [](Value t) { return ((kA * t - 5 * kA) * t + 8 * kA) * t - 4 * kA; };
  const Value place = source_places(x, resize);
  const Value below = floor(place);
  const Value t = place - below;
  return {{below - 1, far(t + 1)}, {below, near(t)}, {below + 1, near(1 - t)}, {below + 2, far(2 - t)}};
}

template <Recipe kRecipe>
Value blend(Value self, const Resize& resize) {
  const Value x = self.widened();
  const std::vector<Ingredient> ingredients = kRecipe(x, resize);
  Value total = gather(x, resize.slices(x, ingredients.front().place)) * ingredients.front().weight;
  for (const auto& [place, weight] : std::span(ingredients).subspan(1)) {
    total = multiply_add(gather(x, resize.slices(x, place)), weight, total);
  }
  return total;
}

template <Recipe kRecipe>
Value blend_backward(Value given, const Resize& resize) {
  const Value grad = given.widened();
  Value total = resize.zeros_for_input(grad);
  for (const auto& [place, weight] : kRecipe(grad, resize)) {
    total = scatter(total, resize.slices(grad, place), grad * weight, Op::Add);
  }
  return total;
}

using Method = Value (*)(Value, const Resize&);

/// The dimensions after the channels, from `input` sizes to `output` sizes. The schemas end, from the argument
/// `options`, in `align_corners` if the method blends, and in one scale factor per dimension.
std::vector<Resize> resizes(const Site& site, const Exprs& input, const Exprs& output, size_t options, bool blends) {
  std::vector<Resize> each;
  each.reserve(output.size());
  for (int i = 0; i < std::ssize(output); ++i) {
    each.push_back({.dim = i + 2,
                    .from = {site.graph(), input[i + 2]},
                    .to = {site.graph(), output[i]},
                    .factor = site.read<std::optional<double>>(options + (blends ? 1 : 0) + i),
                    .aligns_corners = blends && site.read<bool>(options)});
  }
  return each;
}

template <Method kMethod, bool kBlends>
Value resample(const Site& site, Value x, const Exprs& sizes) {
  const std::vector<Resize> each = resizes(site, x.sizes(), sizes, 2, kBlends);
  for (const Resize& resize : std::views::reverse(each)) x = kMethod(x, resize);
  return x;
}

template <Method kMethod, bool kBlends>
Value resample_backward(const Site& site, Value grad, const Exprs& output, const Exprs& input) {
  for (const Resize& resize : resizes(site, input, output, 3, kBlends)) grad = kMethod(grad, resize);
  return grad;
}

void add_resampling_gradients(Table& table) {
  table.add("upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward",
            resample_backward<nearest_backward<false>, false>);
  table.add("_upsample_nearest_exact1d_backward _upsample_nearest_exact2d_backward _upsample_nearest_exact3d_backward",
            resample_backward<nearest_backward<true>, false>);
  table.add("upsample_linear1d_backward upsample_bilinear2d_backward upsample_trilinear3d_backward",
            resample_backward<blend_backward<linear>, true>);
  table.add("upsample_bicubic2d_backward", resample_backward<blend_backward<cubic>, true>);
}

}  // namespace

void add_resampling(Table& table) {
  add_resampling_gradients(table);
  table.add("upsample_nearest1d upsample_nearest2d upsample_nearest3d", resample<nearest<false>, false>);
  table.add("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
            resample<nearest<true>, false>);
  table.add("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", resample<blend<linear>, true>);
  table.add("upsample_bicubic2d", resample<blend<cubic>, true>);
}

}  // namespace fusee::ops
