// Operators that write at indices held in a tensor.
#include <algorithm>

#include "ops/functions.h"
#include "ops/limits.h"
#include "ops/reduce.h"
#include "ops/selection.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

Op combiner(const std::string& reduction) {
  if (reduction == "add" || reduction == "sum" || reduction == "mean") return Op::Add;
  if (reduction == "multiply" || reduction == "prod") return Op::Mul;
  decline_unless(reduction == "amax" || reduction == "amin");
  return reduction == "amax" ? Op::Max : Op::Min;
}

Value scatter_reducing(Value x, const Selection& selection, Value source, const std::string& reduction,
                       bool include_self) {
  const Op op = combiner(reduction);
  const Value start = include_self ? x : scatter(x, selection, x.constant(neutral(op, x.dtype())));
  Value total = scatter(start, selection, source, op);
  if (reduction != "mean") return total;
  const Value initial = full(x.graph(), graph::Type::contiguous(x.dtype(), x.sizes()), include_self);
  const Value counted = scatter(initial, selection, x.constant(1), Op::Add);
  const Value count = where(counted == 0, 1, counted);
  return x.is_float() ? total / count : floor_divide(total, count);
}

/// `x[mask] = value`, which has no size that depends on data when the value is one element.
std::optional<Value> put_under_mask(Value x, const OptionalValues& indices, Value value, bool accumulate) {
  const auto is_present = [](const std::optional<Value>& index) { return index.has_value(); };
  const auto found = std::ranges::find_if(indices, is_present);
  if (std::ranges::count_if(indices, is_present) != 1 || value.numel() != 1) return std::nullopt;
  const Value mask = found->value();
  if (mask.dtype() != c10::kBool) return std::nullopt;
  Exprs aligned = mask.sizes();
  aligned.resize(x.rank() - (found - indices.begin()), 1);
  const Value element = reshape(value.to(x.dtype()), {});
  return where(reshape(mask, aligned), accumulate ? x + element : element, x);
}

Value index_put(Value x, const OptionalValues& indices, Value values, bool accumulate) {
  if (const std::optional<Value> masked = put_under_mask(x, indices, values, accumulate)) return *masked;
  return scatter(x, select_advanced(x, indices), values, accumulate ? Op::Add : Op::Cast);
}

Value put(Value x, Value index, Value source, bool accumulate) {
  return scatter(x, select_flat(x, index), reshape(source, index.sizes()), accumulate ? Op::Add : Op::Cast);
}

Value embedding_backward(const Site& site, Value grad, Value indices, const Expr& rows, const Expr& padding_row,
                         bool by_frequency) {
  const Value index = unsqueeze(checked_index(indices, rows), -1);
  Selection selection(grad.sizes(), {0, axes(grad.sizes()).back()});
  selection.at.front() = index;
  if (by_frequency) {
    Selection counted(index.sizes(), {0});
    counted.at.front() = index;
    const Value none = full(site.graph(), graph::Type::contiguous(grad.dtype(), {rows}), 0);
    grad = grad * (1 / gather(scatter(none, counted, none.constant(1), Op::Add), counted));
  }
  return scatter(site.filled(0), selection, padding_row == -1 ? grad : where(index == padding_row, 0, grad), Op::Add);
}

using Write = c10::function_ref<Value(Value x, const Selection& selection, Value source)>;

/// The operators named `index_*`: they write whole slices.
Value write_slices(Value self, int64_t dim, Value index, Value source, Write write,
                   Negative negative = Negative::IsAnError) {
  const Value x = with_a_dim(self);
  return reshape(write(x, select_slices(x, dim, index, negative), source), self.sizes());
}

/// The operators named `scatter*`: they write one element per index, from a source that may be larger than it.
Value write_elements(Value self, int64_t dim, Value index, Value source, Write write) {
  if (index.is_empty()) return self;
  const Value x = with_a_dim(self);
  const Selection selection = select_elements(x, dim, index);
  const Value used =
      source.rank() == 0 ? fill_value(source, x.dtype()) : remap(source, selection.sizes, axes(selection.sizes));
  return reshape(write(x, selection, used), self.sizes());
}

auto writing(Op op) {
  return [op](Value x, const Selection& selection, Value source) { return scatter(x, selection, source, op); };
}

auto reducing(const std::string& reduction, bool include_self) {
  return [=](Value x, const Selection& selection, Value source) {
    return scatter_reducing(x, selection, source, reduction, include_self);
  };
}

void add_slice_writes(Table& table) {
  table.add("index_copy", [](Value x, int64_t dim, Value index, Value source) {
    return write_slices(x, dim, index, source, writing(Op::Cast));
  });
  table.add("index_add", [](Value x, int64_t dim, Value index, Value source, const Scalar& alpha) {
    return write_slices(x, dim, index, scaled(source, fitting(alpha, x.dtype())), writing(Op::Add));
  });
  table.add("index_fill.int_Scalar index_fill.int_Tensor", [](Value x, int64_t dim, Value index, Value value) {
    return write_slices(x, dim, index, fill_value(value, x.dtype()), writing(Op::Cast), Negative::CountsFromTheEnd);
  });
  table.add("index_reduce",
            [](Value x, int64_t dim, Value index, Value source, const std::string& reduction, bool include_self) {
              return write_slices(x, dim, index, source, reducing(reduction, include_self));
            });
}

void add_element_writes(Table& table) {
  table.add("scatter.src scatter.value scatter.reduce scatter.value_reduce",
            [](Value x, int64_t dim, Value index, Value source, const std::optional<std::string>& reduction) {
              return write_elements(x, dim, index, source, writing(reduction ? combiner(*reduction) : Op::Cast));
            });
  table.add("scatter_add", [](Value x, int64_t dim, Value index, Value source) {
    return write_elements(x, dim, index, source, writing(Op::Add));
  });
  table.add("scatter_reduce.two",
            [](Value x, int64_t dim, Value index, Value source, const std::string& reduction, bool include_self) {
              return write_elements(x, dim, index, source, reducing(reduction, include_self));
            });
}

}  // namespace

void add_scatters(Table& table) {
  add_slice_writes(table);
  add_element_writes(table);
  table.add("index_put _index_put_impl _unsafe_index_put", index_put);
  table.add("put", put);
  table.add("embedding_dense_backward", embedding_backward);
}

}  // namespace fusee::ops
