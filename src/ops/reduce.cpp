#include "ops/reduce.h"

#include <algorithm>
#include <numeric>

#include "ops/broadcast.h"
#include "ops/functions.h"
#include "ops/limits.h"
#include "ops/power.h"

namespace fusee::ops {

Dims dims_of(Value x, std::span<const int64_t> dims) {
  if (dims.empty() || x.rank() == 0) return dims_from(x, 0);
  Dims wrapped;
  for (const int64_t dim : dims) wrapped.push_back(x.wrap(dim));
  std::ranges::sort(wrapped);
  return wrapped;
}

Dims dims_of(Value x, int64_t dim) { return dims_of(x, {&dim, 1}); }

Dims dims_from(Value x, int first) {
  Dims dims(x.rank() - first);
  std::iota(dims.begin(), dims.end(), first);
  return dims;
}

Expr extent(Value x, const Dims& dims) {
  Expr count = 1;
  for (const int dim : dims) count = count * x.size(dim);
  return count;
}

Value neutral(Op op, ScalarType dtype) {
  if (op == Op::Min) return highest(dtype);
  if (op == Op::Max) return lowest(dtype);
  return op == Op::Mul ? 1 : 0;
}

Value reduce(Op op, Value x, const Dims& dims) {
  if (x.is_half()) return reduce(op, x.widened(), dims).to(x.dtype());
  // A sum starts from zero, which turns a lone -0.0 into 0.0.
  if (extent(x, dims) == 1) return op == Op::Add ? x + 0 : x;
  Exprs sizes = x.sizes();
  for (const int dim : dims) sizes[dim] = 1;
  graph::Type type = graph::Type::dense(x.dtype(), std::move(sizes), x.type().order());
  if (x.is_empty()) return full(x.graph(), std::move(type), neutral(op, x.dtype()));
  graph::Node node;
  node.kind = graph::Kind::Reduce;
  node.op = op;
  node.inputs = {x.id()};
  node.dims = dims;
  return {x.graph(), x.graph().add(std::move(node), std::move(type))};
}

Value norm(Value x, const Scalar& order, const Dims& dims) {
  if (order == 0) return sum((x != 0).to(x.dtype()), dims);
  if (order == 1 || Scalar(x.graph(), extent(x, dims)) == 1) return sum(abs(x), dims);
  if (order == 2) return sqrt(sum(x * x, dims));
  if (order == kInfinity) return maximum(reduce(Op::Max, abs(x), dims), 0);
  if (order == -kInfinity) return reduce(Op::Min, abs(x), dims);
  return power(sum(power(abs(x), order), dims), 1 / order);
}

Value matmul(Value a, Value b, std::optional<Value> c) {
  Exprs right = a.sizes();
  right[a.rank() - 2] = a.size(-1);
  right.back() = b.size(-1);
  Exprs sizes = a.sizes();
  sizes.back() = b.size(-1);
  graph::Node node;
  node.kind = graph::Kind::Matmul;
  node.inputs = {a.id(), respell(b, right).id()};
  if (c) node.inputs.push_back(conform(*c, sizes).id());
  return {a.graph(), a.graph().add(std::move(node), graph::Type::contiguous(a.dtype(), std::move(sizes)))};
}

}  // namespace fusee::ops
