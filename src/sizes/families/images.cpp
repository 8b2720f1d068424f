// Convolutions, pools and resizes.
#include "sizes/layout.h"
#include "sizes/table.h"

namespace fusee::sizes {
namespace {

/// A window that slides along one dimension.
struct Slide {
  Expr reach;  ///< From its first tap to its last, both counted.
  int64_t stride = 1;
  int64_t padding = 0;
  /// Whether a last window may hang over the padded input, if it starts before the padding does.
  bool overhangs = false;

  Expr count(const Site& site, const Expr& size) const {
    Expr margin = 2 * padding - reach;
    if (overhangs) margin = sym::min(margin + stride - 1, padding - 1);
    site.require_at_most(0, size + margin);
    return sym::floor_div(site.scope().resolve(size) + margin, stride) + 1;
  }
};

/// One number serves all dimensions.
template <class T>
T entry(const std::vector<T>& numbers, size_t index, const T& absent) {
  return numbers.empty() ? absent : numbers.at(numbers.size() == 1 ? 0 : index);
}

/// From the arguments with the usual names.
Slide slide_of(const Site& site, const Exprs& kernel, size_t index) {
  const Expr taps = entry<Expr>(kernel, index, 1);
  const auto given = [&](std::string_view name, int64_t absent) { return entry(site.read<Ints>(name), index, absent); };
  return {(taps - 1) * given("dilation", 1) + 1, given("stride", site.example(taps)), given("padding", 0),
          site.read<bool>("ceil_mode")};
}

/// How many windows fit each of the last `rank` dimensions.
Exprs window_counts(const Site& site, const Tensor& x, const Exprs& kernel, int rank) {
  Exprs counts;
  for (int i = 0; i < rank; ++i) counts.push_back(slide_of(site, kernel, i).count(site, x.size(i - rank)));
  return counts;
}

Exprs transposed_counts(const Site& site, const Tensor& x, const Exprs& kernel) {
  Exprs counts;
  for (int i = 0; i < std::ssize(kernel); ++i) {
    const Slide slide = slide_of(site, kernel, i);
    const int64_t extra = entry<int64_t>(site.read<Ints>("output_padding"), i, 0);
    counts.push_back(site.require_size((x.size(i + 2) - 1) * slide.stride + slide.reach - 2 * slide.padding + extra));
  }
  return counts;
}

Order convolution_order(const Site& site, const Tensor& x, Tensor weight) {
  // A sequence is made row-major and then convolved as an image of one row.
  if (weight.rank() == 3) weight.insert(2, 1, weight.size(2) * weight.stride(2));
  if (!is_channels_last(site, x) && !is_channels_last(site, weight)) return row_major(x.rank());
  pin_unless(x.rank() < 5, "keeps the channels of a volume last only at some sizes");
  return channels_last(x.rank());
}

Result convolution(Site& site, const Tensor& x, const Tensor& weight, const OptionalTensor& bias) {
  pin_unless(x.rank() == weight.rank() && x.rank() > 2);
  const bool is_transposed = site.read<bool>("transposed");
  const auto groups = site.read<Expr>("groups");
  site.require_multiple(weight.size(0), groups);
  const Expr grouped = weight.size(1) * groups;
  site.require_equal(x.size(1), is_transposed ? weight.size(0) : grouped);
  const Expr channels = is_transposed ? grouped : weight.size(0);
  if (bias) site.require_equal(bias->size(0), channels);

  Exprs kernel(weight.sizes.begin() + 2, weight.sizes.end());
  // Dividing a difference of two symbols would leave a huge offset in a size, which a product of sizes overflows.
  const Ints stride = site.read<Ints>("stride");
  if (!is_transposed && std::ranges::any_of(stride, [](int64_t step) { return step > 1; })) {
    for (Expr& taps : kernel) taps = site.scope().pin(taps);
  }
  Exprs sizes = is_transposed ? transposed_counts(site, x, kernel) : window_counts(site, x, kernel, x.rank() - 2);
  sizes.insert(sizes.begin(), {x.size(0), channels});
  return {std::move(sizes), convolution_order(site, x, weight)};
}

Results convolution_backward(Site& site, const Tensor& gradient, const Tensor& x, const Tensor& weight) {
  const Result forward = convolution(site, x, weight, std::nullopt);
  site.require_equal(gradient.sizes, forward.sizes);
  return {{x.sizes, forward.order}, {weight.sizes, forward.order}, Exprs{forward.sizes[1]}};
}

Exprs image_to_columns(Site& site, const Tensor& x, const Ints& kernel) {
  const Exprs taps = sym::constants(kernel);
  return x.sizes_ending(3, {x.size(-3) * sym::product(taps), sym::product(window_counts(site, x, taps, 2))});
}

/// x with other sizes for its last dimensions. Without a batch, its channels are not the second dimension.
Result resized(Site& site, const Tensor& x, const Exprs& last) {
  const bool has_batch = x.rank() == std::ssize(last) + 2;
  return {x.sizes_ending(last.size(), site.require_sizes(last)), has_batch ? format_of(site, x) : Order()};
}

template <int kRank>
Result pool(Site& site, const Tensor& x, const Ints& kernel) {
  return resized(site, x, window_counts(site, x, sym::constants(kernel), kRank));
}

/// Unlike the other pools, it does not count the padding when it checks that the input holds a window.
Exprs average_pool_3d(Site& site, const Tensor& x, const Ints& kernel) {
  for (int i = 0; i < 3; ++i) site.require_at_most(entry<int64_t>(kernel, i, 1), x.size(i - 3));
  return pool<3>(site, x, kernel).sizes;
}

Exprs grid_sample(Site& site, const Tensor& x, const Tensor& grid) {
  site.require_equal(grid.size(-1), x.rank() - 2);
  Exprs sizes = grid.sizes_ending(1, {});
  sizes.at(0) = site.require_equal(x.size(0), grid.size(0));
  sizes.insert(sizes.begin() + 1, x.size(1));
  return sizes;
}

}  // namespace

void add_images(Table& table) {
  table.add("convolution", convolution);
  table.add("convolution_backward", convolution_backward);
  table.add("im2col", image_to_columns);
  table.add("max_pool2d_with_indices avg_pool2d", pool<2>);
  table.add("max_pool3d_with_indices", pool<3>);
  table.add("avg_pool3d", average_pool_3d);
  table.add("adaptive_max_pool2d _adaptive_avg_pool2d", resized);
  table.add("adaptive_max_pool3d _adaptive_avg_pool3d",
            [](Site& site, const Tensor& x, const Exprs& last) { return resized(site, x, last).sizes; });
  table.add(
      "upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d "
      "_upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d "
      "upsample_trilinear3d upsample_bicubic2d _upsample_bilinear2d_aa _upsample_bicubic2d_aa",
      resized);
  table.add("grid_sampler_2d grid_sampler_3d", grid_sample);
}

}  // namespace fusee::sizes
