// The order in which eager lays out a fresh result, where no symbolic size is zero or one.
//
// Such a size leaves eager free to choose among orders that differ only in strides that address nothing. So the order
// for general sizes serves them too, and nothing here asks whether a size is zero or one. The exception is
// where eager takes a format from the strides of such a dimension, as a convolution may: only strides differ then.
#pragma once

#include <span>

#include "sizes/site.h"

namespace fusee::sizes {

Order row_major(int rank);
/// Row-major, but with dimension 1 as the fastest.
Order channels_last(int rank);

/// That of a pointwise result. The operands have the same sizes; the first that tells two dimensions apart decides.
/// Where the order of two strides does not follow from their form, it is guarded.
Order order_of(const Site& site, std::span<const Tensor> operands);
inline Order order_of(const Site& site, const Tensor& x) { return order_of(site, {&x, 1}); }

/// Whether x is a batch of images or volumes with its channels last.
bool is_channels_last(const Site& site, const Tensor& x);
/// The order of an operator that keeps channels last, and is otherwise row-major.
Order format_of(const Site& site, const Tensor& x);

/// That of constant strides. A dimension of at most one element is faster than a longer one with the same stride.
Order real_order(const graph::Type& real);

}  // namespace fusee::sizes
