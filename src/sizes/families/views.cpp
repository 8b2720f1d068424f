// Views of all the elements of a tensor. A view never runs again, so its guards must hold for empty tensors too.
#include "sizes/broadcast.h"
#include "sizes/reshape.h"
#include "sizes/table.h"

namespace fusee::sizes {
namespace {

Tensor with_geometry(Tensor x, Exprs sizes, Exprs strides) {
  x.sizes = std::move(sizes);
  x.strides = std::move(strides);
  return x;
}

Tensor view(Site& site, const Tensor& x, const Exprs& requested) {
  const Exprs sizes = site.resolve(sizes_holding(site, x, requested));
  return with_geometry(x, sizes, view_strides(site, site.resolve(x), sizes));
}

/// The size of the storage is not known here, but it holds x.
Tensor as_strided(Site& site, const Tensor& x, const Exprs& sizes, const Exprs& strides,
                  const std::optional<Expr>& offset) {
  Tensor view = with_geometry(x, site.require_sizes(sizes), site.require_sizes(strides));
  view.offset = offset.value_or(x.offset);
  site.require_at_most(x.offset, view.offset);
  site.require_at_most(view.offset + view.span(), x.offset + x.span());
  return view;
}

Tensor expand(Site& site, const Tensor& x, Exprs sizes) {
  const int added = static_cast<int>(sizes.size()) - x.rank();
  for (int dim = 0; dim < std::ssize(sizes); ++dim) {
    const bool is_kept = dim >= added && site.example(sizes[dim]) == -1;
    if (is_kept) site.require_equal(sizes[dim], -1);
    sizes[dim] = is_kept ? x.size(dim - added) : site.require_size(sizes[dim]);
  }
  return expanded(site, x, sizes);
}

Tensor permute(Site& /*site*/, const Tensor& x, const Ints& order) {
  Tensor view = with_geometry(x, {}, {});
  for (const int64_t dim : order) view.insert(view.rank(), x.size(dim), x.stride(dim));
  return view;
}

Tensor transpose(Site& /*site*/, const Tensor& x, int64_t a, int64_t b) { return x.transposed(a, b); }

Tensor unsqueeze(Site& /*site*/, Tensor x, int64_t given) {
  const int dim = wrap_dim(given, x.rank() + 1);
  x.insert(dim, 1, dim == x.rank() ? 1 : x.size(dim) * x.stride(dim));
  return x;
}

Tensor squeeze(Site& site, Tensor x, const std::optional<Ints>& dims) {
  const std::vector<bool> is_named = dims ? x.named(*dims) : std::vector(x.rank(), true);
  for (int dim = x.rank() - 1; dim >= 0; --dim) {
    if (is_named[dim] && site.scope().equal(x.sizes[dim], 1)) x.erase(dim);
  }
  return x;
}

/// Counts the strides and the offset in elements of `to` bytes, rather than of `from`.
Tensor recounted(const Site& site, Tensor x, int64_t from, int64_t to) {
  for (Expr& stride : x.strides) stride = site.require_multiple(stride * from, to);
  x.offset = site.require_multiple(x.offset * from, to);
  return x;
}

Tensor view_as_dtype(Site& site, Tensor x, int64_t dtype) {
  const auto from = static_cast<int64_t>(c10::elementSize(x.dtype));
  const auto to = static_cast<int64_t>(c10::elementSize(static_cast<c10::ScalarType>(dtype)));
  if (from == to) return x;
  site.require_equal(x.stride(-1), 1);
  const Expr row = site.require_multiple(x.size(-1) * from, to);
  x.erase(x.wrap(-1));
  x = recounted(site, std::move(x), from, to);
  x.insert(x.rank(), row, 1);
  return x;
}

Tensor view_as_real(Site& site, const Tensor& x) {
  Tensor view = recounted(site, x, 2, 1);
  view.insert(view.rank(), 2, 1);
  return view;
}

Tensor view_as_complex(Site& site, Tensor x) {
  site.require_equal(Exprs{x.size(-1), x.stride(-1)}, Exprs{2, 1});
  x.erase(x.wrap(-1));
  return recounted(site, std::move(x), 1, 2);
}

/// A resize that changes nothing is a view; any other may move the storage.
Tensor resize(Site& site, const Tensor& x, const Exprs& sizes) {
  pin_unless(!site.read<std::optional<int64_t>>("memory_format"));
  site.require_equal(x.sizes, sizes);
  return x;
}

}  // namespace

void add_views(Table& table) {
  table.view("alias detach lift_fresh", [](Site&, const Tensor& x) { return x; });
  table.add("view _unsafe_view", view);
  table.add("view_copy", [](Site& site, const Tensor& x, const Exprs& sizes) { return sizes_holding(site, x, sizes); });
  table.view("_reshape_alias", [](Site& site, const Tensor& x, const Exprs& sizes, const Exprs& strides) {
    return with_geometry(x, sizes_holding(site, x, sizes), strides);
  });
  table.view("as_strided", as_strided);
  table.view("expand", expand);
  table.view("permute", permute);
  table.view("t", [](Site&, const Tensor& x) { return x.transposed(0, -1); });
  table.view("transpose.int", transpose);
  table.add("transpose_", transpose);
  table.view("unsqueeze", unsqueeze);
  table.view("squeeze squeeze.dim squeeze.dims", squeeze);
  table.view("view.dtype", view_as_dtype);
  table.view("view_as_real", view_as_real);
  table.view("view_as_complex", view_as_complex);
  table.add("resize_", resize);
  table.add("resize_as_",
            [](Site& site, const Tensor& x, const Tensor& model) { return resize(site, x, model.sizes); });
}

}  // namespace fusee::sizes
