// Resizing images, one dimension after another. Places and weights are computed at the size of that dimension.
#include <cmath>

#include "ops/functions.h"
#include "ops/movement.h"
#include "ops/table.h"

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
  Exprs sizes(Value x) const {
    Exprs resized = x.sizes();
    resized[dim] = to.number().word();
    return resized;
  }
  Value places(Value x, ScalarType dtype) const { return iota(x.graph(), sizes(x), axes(sizes(x))[dim]).to(dtype); }
  /// The slices of x at whole `places`; those past an end give that end.
  Value slices(Value x, Value places) const {
    Selection selection(sizes(x), axes(sizes(x)));
    selection.at[dim] = places.to(c10::kLong);
    return gather(x, selection);
  }
};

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

template <bool kFromCentres>
Value nearest(Value x, const Resize& resize) {
  if (const std::optional<Ratio> step = exact_step(resize, kFromCentres ? 0.5 : 0)) {
    Exprs map = axes(resize.sizes(x));
    map[resize.dim] = sym::floor_div((2 * map[resize.dim] + (kFromCentres ? 1 : 0)) * step->from, 2 * step->to);
    return remap(x, resize.sizes(x), std::move(map));
  }
  // In these cases eager's choice depends on which of its kernels runs.
  decline_unless(x.dtype() != c10::kDouble && !kFromCentres && resize.to != resize.from &&
                 resize.to != 2 * resize.from);
  return resize.slices(x, resize.places(x, c10::kFloat) * resize.step());
}

/// Where in the input each element of the result lies.
Value source_places(Value x, const Resize& resize) {
  decline_unless(x.is_float());
  const Value places = resize.places(x, x.dtype());
  return resize.aligns_corners ? places * resize.step() : multiply_add(places + 0.5, resize.step(), -0.5);
}

Value linear(Value self, const Resize& resize) {
  const Value x = self.widened();
  const Value place = resize.from == resize.to ? resize.places(x, x.dtype()) : at_least(source_places(x, resize), 0);
  const Value below = floor(place);
  const Value weight = place - below;
  const Value above = resize.from == resize.to ? below : below + 1;
  return multiply_add(resize.slices(x, above), weight, resize.slices(x, below) * (1 - weight));
}

/// Keys' cubic convolution, with eager's coefficient.
Value cubic(Value self, const Resize& resize) {
  constexpr double kA = -0.75;
  const auto near = [](Value t) { return ((kA + 2) * t - (kA + 3)) * t * t + 1; };
  const auto far = [](Value t) { return ((kA * t - 5 * kA) * t + 8 * kA) * t - 4 * kA; };
  const Value x = self.widened();
  const Value place = source_places(x, resize);
  const Value below = floor(place);
  const Value t = place - below;
  Value total = resize.slices(x, below - 1) * far(t + 1);
  total = multiply_add(resize.slices(x, below), near(t), total);
  total = multiply_add(resize.slices(x, below + 1), near(1 - t), total);
  return multiply_add(resize.slices(x, below + 2), far(2 - t), total);
}

/// The schemas end in one scale factor per dimension, after `align_corners` if the method blends.
template <Value (*kMethod)(Value, const Resize&), bool kBlends>
Value resample(const Site& site, Value x, const Exprs& sizes) {
  const size_t first_factor = kBlends ? 3 : 2;
  for (int i = static_cast<int>(sizes.size()) - 1; i >= 0; --i) {
    x = kMethod(x, {.dim = i + 2,
                    .from = {x.graph(), x.size(i + 2)},
                    .to = {x.graph(), sizes[i]},
                    .factor = site.read<std::optional<double>>(first_factor + i),
                    .aligns_corners = kBlends && site.read<bool>(2)});
  }
  return x;
}

}  // namespace

void add_resampling(Table& table) {
  table.add("upsample_nearest1d upsample_nearest2d upsample_nearest3d", resample<nearest<false>, false>);
  table.add("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
            resample<nearest<true>, false>);
  table.add("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", resample<linear, true>);
  table.add("upsample_bicubic2d", resample<cubic, true>);
}

}  // namespace fusee::ops
