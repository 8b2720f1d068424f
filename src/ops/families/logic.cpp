// Comparisons, logic, bits, and choices between values.
#include "ops/functions.h"
#include "ops/limits.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

using enum Promotion;

Value truth(Value x) { return x.to(c10::kBool); }

Value choose(Value condition, Value a, Value b) {
  const auto [if_true, if_false] = promoted(a, b);
  return where(truth(condition), if_true, if_false);
}

void add_comparisons(Table& table) {
  table.pointwise("eq.Tensor eq.Scalar", Common, [](Value a, Value b) { return a == b; });
  table.pointwise("ne.Tensor ne.Scalar", Common, [](Value a, Value b) { return a != b; });
  table.pointwise("lt.Tensor lt.Scalar", Common, [](Value a, Value b) { return a < b; });
  table.pointwise("le.Tensor le.Scalar", Common, [](Value a, Value b) { return a <= b; });
  table.pointwise("gt.Tensor gt.Scalar", Common, [](Value a, Value b) { return a > b; });
  table.pointwise("ge.Tensor ge.Scalar", Common, [](Value a, Value b) { return a >= b; });
  table.add("isnan", [](Value x) { return is_nan(x); });
  table.pointwise("isinf", Float, [](Value x) { return abs(x) == kInfinity; });
  table.pointwise("isposinf", Float, [](Value x) { return x == kInfinity; });
  table.pointwise("isneginf", Float, [](Value x) { return x == -kInfinity; });
  table.pointwise("signbit", Float, [](Value x) { return copysign(1, x) < 0; });
}

void add_bits(Table& table) {
  table.add("logical_not", [](Value x) { return ~truth(x); });
  table.pointwise("logical_and", Common, [](Value a, Value b) { return truth(a) & truth(b); });
  table.pointwise("logical_or", Common, [](Value a, Value b) { return truth(a) | truth(b); });
  table.pointwise("logical_xor", Common, [](Value a, Value b) { return truth(a) != truth(b); });
  table.add("bitwise_not", [](Value x) { return ~x; });
  table.pointwise("bitwise_and.Tensor bitwise_and.Scalar bitwise_and.Scalar_Tensor", Common,
                  [](Value a, Value b) { return a & b; });
  table.pointwise("bitwise_or.Tensor bitwise_or.Scalar bitwise_or.Scalar_Tensor", Common,
                  [](Value a, Value b) { return a | b; });
  table.pointwise("bitwise_xor.Tensor bitwise_xor.Scalar bitwise_xor.Scalar_Tensor", Common,
                  [](Value a, Value b) { return apply(Op::Xor, {a, b}); });
  table.pointwise(
      "__lshift__.Tensor __lshift__.Scalar bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar "
      "bitwise_left_shift.Scalar_Tensor",
      Common, [](Value a, Value b) { return apply(Op::Shl, {a, b}); });
  table.pointwise(
      "__rshift__.Tensor __rshift__.Scalar bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar "
      "bitwise_right_shift.Scalar_Tensor",
      Common, [](Value a, Value b) { return apply(Op::Shr, {a, b}); });
}

}  // namespace

void add_logic(Table& table) {
  add_comparisons(table);
  add_bits(table);
  table.add("where.self", choose);
  table.add("masked_fill.Scalar masked_fill.Tensor",
            [](Value x, Value mask, Value value) { return where(truth(mask), fill_value(value, x.dtype()), x); });
}

}  // namespace fusee::ops
