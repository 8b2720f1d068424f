// Operators that make a tensor from numbers, or like another one.
#include "sizes/layout.h"
#include "sizes/table.h"

namespace fusee::sizes {
namespace {

using sym::Function;
using sym::Number;

/// Nothing unless the call names a format of its own.
std::optional<Order> requested_order(const Site& site, int rank) {
  const std::optional<int64_t> given = site.read<std::optional<int64_t>>("memory_format");
  const auto format = given ? static_cast<c10::MemoryFormat>(*given) : c10::MemoryFormat::Preserve;
  if (format == c10::MemoryFormat::Preserve) return std::nullopt;
  return format == c10::MemoryFormat::Contiguous ? row_major(rank) : channels_last(rank);
}

Result sized(Site& site) {
  const Exprs sizes = site.require_sizes(site.read<Exprs>("size"));
  return {sizes, requested_order(site, static_cast<int>(sizes.size())).value_or(Order())};
}

Tensor strided(Site& site) {
  Tensor tensor;
  tensor.sizes = site.require_sizes(site.read<Exprs>("size"));
  tensor.strides = site.require_sizes(site.read<Exprs>("stride"));
  return tensor;
}

Result permuted(Site& site, const Exprs& sizes, const Ints& order) {
  return {site.require_sizes(sizes), Order(order.begin(), order.end())};
}

/// Eager counts in double, unless it is to make int64s of floats: then it rounds them first, in a way of its own.
Expr count_of_floats(const Site& site, const Number& start, const Number& end, const Number& step) {
  pin_unless(site.real(0)->dtype != c10::kLong);
  const auto apply = [&](Function function, std::initializer_list<Number> operands) {
    return site.scope().apply(function, operands).value();
  };
  const Number distance = apply(Function::Sub, {apply(Function::ToFloat, {end}), start});
  return site.require_size(apply(Function::Ceil, {apply(Function::TrueDiv, {distance, step})}).word());
}

Exprs range(Site& site) {
  const Number start = site.read<std::optional<Number>>("start").value_or(0);
  const Number step = site.read<std::optional<Number>>("step").value_or(1);
  const auto end = site.read<Number>("end");
  if (start.is_float() || end.is_float() || step.is_float()) return {count_of_floats(site, start, end, step)};
  const int64_t sign = site.scope().less(step.word(), 0) ? -1 : 1;
  site.require_at_most(1, step.word() * sign);
  const Expr distance = site.require_size((end.word() - start.word()) * sign);
  return {sym::ceil_div(distance, site.scope().resolve(step.word() * sign))};
}

Exprs identity_matrix(Site& site, const Expr& rows) {
  return site.require_sizes({rows, site.read<std::optional<Expr>>("m").value_or(rows)});
}

}  // namespace

Result scalar(Site& /*site*/) { return Exprs(); }

Result same_sizes(Site& /*site*/, const Tensor& x) { return x.sizes; }

Result same_layout(Site& site, const Tensor& x) {
  const std::optional<Order> order = requested_order(site, x.rank());
  return {x.sizes, order ? *order : order_of(site, x)};
}

Result same_format(Site& site, const Tensor& x) { return {x.sizes, format_of(site, x)}; }

void add_factories(Table& table) {
  table.add("empty.memory_format zeros ones full new_empty new_zeros new_ones new_full", sized);
  table.add(
      "rand rand.generator randn randn.generator normal.float_float randint randint.generator randint.low "
      "randint.low_generator",
      sized);
  table.add("clone _to_copy empty_like zeros_like ones_like full_like zero fill.Scalar", same_layout);
  table.add(
      "rand_like rand_like.generator randn_like randn_like.generator randint_like randint_like.generator "
      "randint_like.low_dtype randint_like.low_generator_dtype",
      same_layout);
  table.add("empty_strided new_empty_strided", strided);
  table.add("empty_permuted", permuted);
  table.add("scalar_tensor", scalar);
  table.add("eye eye.m", identity_matrix);
  table.add("randperm randperm.generator", [](Site& site, const Expr& count) { return site.require_sizes({count}); });
  table.add("arange arange.start arange.start_step", range);
  table.add(
      "linspace linspace.Tensor_Tensor linspace.Tensor_Scalar linspace.Scalar_Tensor logspace "
      "logspace.Tensor_Tensor logspace.Tensor_Scalar logspace.Scalar_Tensor",
      [](Site& site) { return site.require_sizes(site.read<Exprs>("steps")); });
}

}  // namespace fusee::sizes
