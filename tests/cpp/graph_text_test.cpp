#include <ATen/core/Tensor.h>
#include <fusee/error.h>
#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <utility>

#include "graph/parser.h"
#include "graph/printer.h"
#include "graph/verifier.h"
#include "sym/scope.h"

namespace fusee::graph {
namespace {

constexpr const char* kEveryKind = R"(%0: f32[2, 3] = input
%1: i64[4, 1] = input
%2: f32[3, 2]{1, 3} = view(%0)  # aten::t "train.py:40"
%3: f32[] = constant(value=0.1)  # aten::full
%4: f32[3, 2] = add(%2, %3)  # aten::add.Tensor "a \"b\" \\ \x0a.py:41"
%5: i64[2] = iota(map=[2*s0{0..1} - 1])
%6: f32[4, 3] = remap(%0, %1, map=[s2{0..1}, -s1{0..2} + 2])
%7: f32[2, 5] = pad(%0, map=[s0{0..1}, s1{0..4} - 1], value=-inf)
%8: f32[6, 3] = cat(%0, %6, dims=[0])
%9: f32[6, 1] = reduce(%8, op=max, dims=[1])
%10: f32[2, 2] = matmul(%0, %4, %3)
%11: f32[2] = literal(value=tensor(f32[2], [1.0, -2.5]))
%12: f32[2, 3] = update(%0, %11, map=[3], offset=1)
%13: f32[2, 3] = scatter(%12, %6, %1, op=add, map=[s2{0..1}, s1{0..2}])
%14: bool[] = input
require(%14)
guard(%14)
%15: f64[2, 3] = call aten::cumsum(%0, 1, f64)
%16: f32[2], _ = call aten::max.dim(%0, 1, false)
%17: f32[4, 3] = call aten::cat(tensors[%0, %13], 0)
%18: f32[2, 4, 1] = call aten::index.Tensor(%0, optional[_, %1])
%19: f32[2, 3], _ = call aten::mul_.Tensor(written %0, wrapped(2.0))
%20: ComplexFloat[s0{1..}, 2]@meta = input
call aten::equal(%0, %13) answers(true)
%21: f32[p0{1..9}, 3] = number(number=float(p1{..}))
%22: f32[3*p0{1..9}] = call aten::_unsafe_view(%21, ints[3*p0{1..9}]) guessed
%23: f32[p0{1..9}, 3] = call aten::add.Tensor(%21, wrapped_number(bool(p2{0..1})), number(p0{1..9} + 1))
%24: f32[2, 3], %25: f32[] = call aten::_foreach_mul.ScalarList(tensors[%0, %3], scalars[float(0.5), float(p1{..})])
%26: i64[p3{0..}, 2] = call aten::nonzero(%21) binds(p3 = size(0, 0))
call aten::_local_scalar_dense(%3) answers(0.5) binds(p4 = answer(0))
read(%3, number=float(p5{..}))
write %0 = %13
return %4, %9
)";

c10::IValue constant(const std::string& text) { return parse("constant(value=" + text + ")").nodes()[0].constant; }

std::string error_of(const std::string& text) {
  try {
    verify(parse(text));
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

TEST(GraphText, EveryKindComesBackAndIsValid) {
  EXPECT_EQ(print(parse(kEveryKind)), kEveryKind);
  EXPECT_EQ(error_of(kEveryKind), "no error");
}

constexpr const char* kEveryStatement = R"(scope
scope p0 = input(6) in 0..1000
scope p1 = input(12) in 0..1000
scope p2 = input(float(-0.0))
scope p3 = lt(float(p2{..}), 1)
scope p4 = datum(3) in 0..
scope p5 = input(bool(true))
scope p6 = lt(p0{0..1000}, 600)
scope narrow p0 to 2..512
scope replace p1 by 2*p0{2..512}
scope narrow p3 to 1..1
scope resolve p6 to 1
scope guard p0{2..512} not in 7..7
scope guard p0{2..512} - p4{0..} in 0..
%0: f32[p0{2..512}] = input
%1: i64[p4{0..}, 1] = call aten::nonzero(%0) binds(p4 = size(0, 0))  # aten::nonzero "a.py:1"
%2: f16[2]{2} = literal(value=bytes(f16[2]{2}, 017c00000080))  # aten::lift_fresh
%3: f32[9]@meta = literal(value=bytes(f32[9]@meta))  # aten::lift_fresh
%4: i8[0] = literal(value=bytes(i8[0]))  # aten::lift_fresh
%5: f16[2] = call aten::_to_copy(%2, f16, strided, device("cpu"), None, false, contiguous_format)  # aten::_to_copy
return %1
)";

TEST(GraphText, TheExactFormKeepsTheScopeAndTheBits) {
  const Graph graph = parse(kEveryStatement);
  EXPECT_EQ(print_exactly(graph), kEveryStatement);
  EXPECT_EQ(graph.scope->resolve(graph.scope->parameter(1, {0, 1000})), 2 * graph.type(0).sizes[0]);
  EXPECT_EQ(graph.scope->slot_of(5), 4);
  EXPECT_EQ(graph.nodes()[1].constant.toTensor().const_data_ptr<c10::Half>()[0].x, 0x7c01);
}

TEST(GraphText, TrailingArgumentsTakeTheirDefaults) {
  EXPECT_EQ(print(parse("%x: f32[2] = input\n%y: f32[2] = call aten::gelu(%x)")),
            "%0: f32[2] = input\n%1: f32[2] = call aten::gelu(%0, \"none\")\nreturn\n");
}

TEST(GraphText, NamesBecomeNumbers) {
  const Graph graph =
      parse("\n  # A remark.\n  %x: f32[2] = input\n  %y: f32[2] = neg(%x) # aten::neg \"a.py:1\"\n return %y");
  EXPECT_EQ(print(graph), "%0: f32[2] = input\n%1: f32[2] = neg(%0)  # aten::neg \"a.py:1\"\nreturn %1\n");
  EXPECT_EQ(graph.nodes()[0].source->op, "aten::neg");
  EXPECT_EQ(graph.nodes()[0].source->location, "a.py:1");
}

TEST(GraphText, ConstantsComeBack) {
  for (const std::string text : {"true",
                                 "-9223372036854775808",
                                 "18446744073709551615",
                                 "1.0",
                                 "-0.0",
                                 "0.30000000000000004",
                                 "5e-324",
                                 "1e+300",
                                 "nan",
                                 "-nan",
                                 "bits9218868437227405313",
                                 "complex(1.0, -inf)",
                                 R"("a, \"b\" # c")",
                                 R"(device("cuda:1"))",
                                 "[]",
                                 "[1, -2]",
                                 "list<float>[0.5]",
                                 "list<bool>[true]",
                                 "list<Scalar>[1, 2.0]",
                                 "list<Tensor?>[None, wrapped(1)]",
                                 "undefined",
                                 "wrapped(true)",
                                 "tensor(bf16[2, 2]{0, 1}, [1.5, nan])",
                                 "tensor(bool[0], [])",
                                 "tensor(ComplexFloat[], [complex(1.0, 2.0)])"}) {
    const std::string graph = "constant(value=" + text + ")\nreturn\n";
    EXPECT_EQ(print(parse(graph)), graph);
  }
}

TEST(GraphText, ConstantsMeanWhatTheySay) {
  EXPECT_EQ(constant("0.1").toDouble(), 0.1);
  EXPECT_TRUE(std::signbit(constant("-0.0").toDouble()));
  EXPECT_EQ(constant("f16").toScalarType(), c10::kHalf);
  EXPECT_TRUE(constant("[1, 2]").isIntList());
  EXPECT_EQ(constant(R"("\x0a")").toStringRef(), "\n");
  EXPECT_TRUE(constant("wrapped(2)").toTensor().unsafeGetTensorImpl()->is_wrapped_number());
  EXPECT_EQ(constant("tensor(i32[2, 2]{1, 2}, [1, 2, 3, 4])").toTensor()[0][1].item<int>(), 3);
}

TEST(GraphText, ParserNamesTheLineAndTheCause) {
  for (const auto& [line, cause] : std::initializer_list<std::pair<std::string, std::string>>{
           {"%y: f32[2] = neg(%z)", "%z is not defined"},
           {"%x: f32[2] = neg(%x)", "%x is defined twice"},
           {"%y: f31[2] = neg(%x)", "there is no dtype 'f31'"},
           {"%y: f32[2] = negate(%x)", "there is no kind of node 'negate'"},
           {"%y: f32[2] = call aten::neg.nope(%x)", "there is no operator 'aten::neg.nope'"},
           {"%y: f32[2] = neg(%x", "expected ')', found the end of the line"},
           {"%y: f32[2] = neg(%x) more", "expected the end of the line, found 'more'"},
           {"%y: f32[2]{1, 1} = neg(%x)", "a type needs one stride for each size"},
           {"%y: f32[2] = literal(value=tensor(f32[2], [1.0]))", "expected 2 elements, found 1"},
           {"constant(value=[1.5])", "a list of int holds a Double"},
           {"constant(value=<Generator>)", "expected a constant that has a text form, found '<Generator>)'"},
           {"input", "an input is one value"},
       }) {
    EXPECT_EQ(error_of("%x: f32[2] = input\n" + line), "fusee: line 2 of the graph: " + cause);
  }
}

constexpr const char* kOperands = R"(
  %x: f32[2, 3] = input
  %h: f16[2, 3] = input
  %i: i64[2] = input
  %b: bool[] = input
  %v: f32[3] = view(%x, offset=3)
)";

TEST(GraphVerifier, NamesTheNode) {
  EXPECT_EQ(error_of(std::string(kOperands) + "%y: f32[2, 3] = add(%x)  # aten::add.Tensor \"a.py:3\""),
            "fusee: invalid graph: the number of inputs must be 2, in\n"
            "  %5: f32[2, 3] = add(%0)  # aten::add.Tensor \"a.py:3\"");
}

TEST(GraphVerifier, FindsEachBrokenRule) {
  for (const auto& [line, rule] : std::initializer_list<std::pair<std::string, std::string>>{
           {"%y: f32[-1] = input", "%5 has bad sizes or strides"},
           {"%y: f32[3]{-1} = neg(%v)", "a result has bad sizes or strides"},
           {"%y: f32[3] = neg(_)", "an input is not defined before its use"},
           {"_ = neg(%v)", "only a call may leave a result out"},
           {"neg(%v)", "the number of results must be 1"},
           {"%y: f32[3] = add(%x, %v)", "input 0 must broadcast to the result"},
           {"%y: f32[2, 3] = add(%x, %h)", "the inputs must have one dtype"},
           {"%y: f16[2, 3] = add(%h, %h)", "add is not defined on f16"},
           {"%y: i64[2] = exp(%i)", "exp is not defined on i64"},
           {"%y: f32[3] = xor(%v, %v)", "xor is not defined on f32"},
           {"%y: f32[3] = lt(%v, %v)", "the result must be bool"},
           {"%y: f32[3] = select(%v, %v, %v)", "the condition must be bool"},
           {"%y: f32[2, 3] = select(%b, %x, %h)", "input 2 must have the result's dtype"},
           {"%y: i64[3] = bitcast(%v)", "the dtypes must have one size"},
           {"%y: f32[] = number(number=3)", "the number must have a parameter, and no symbol"},
           {"read(%v, number=p0{..})", "the input must have one element"},
           {"call aten::equal(%x, %x) binds(p0 = answer(0))", "p0 must be bound to an answer"},
           {"%y: i64[p0{0..}] = call aten::nonzero(%v) binds(p0 = size(0, 1))",
            "p0 must be bound to a size of a result"},
           {"%y: f32[3] = call aten::_unsafe_view(%v, ints[float(p0{..})])", "'size' must take ints"},
           {"%y: f32[] = constant()", "the constant must be a number"},
           {"%y: f32[] = literal(value=wrapped(1))", "the tensor must have the result's dtype and sizes"},
           {"%y: i32[2] = iota(map=[s0{0..1}])", "the result must be i64"},
           {"%y: i64[2] = iota(map=[s0{0..2}])", "s0 must have the bounds of its axis"},
           {"%y: f32[3] = view(%v)", "the base must not be a view"},
           {"%y: f64[3] = view(%x, offset=1)", "the view must stay within its base"},
           {"%y: f32[2, 3]{1, 2} = update(%x, %v, map=[1])", "the result must have the type of the base"},
           {"%y: f32[2, 3] = update(%x, %v, map=[3])", "the view must stay within its base"},
           {"%y: f32[3] = remap(%x, map=[s0{0..2}])", "the number of coordinates must be 2"},
           {"%y: f32[3] = remap(%v, map=[1 - s0{0..2}])", "the map reaches -1 in dimension 0 of size 3"},
           {"%y: f32[2] = remap(%v, %i, map=[s1{0..3}])", "the map reaches 3 in dimension 0 of size 3"},
           {"%y: f32[2] = remap(%v, %i, map=[s1{0..}])", "s1 must have bounds to clamp to"},
           {"%y: f32[2] = remap(%v, map=[s1{0..2}])", "s1 is neither an axis nor an index tensor"},
           {"%y: f32[2] = remap(%v, %b, map=[0])", "input 1 must be i64"},
           {"%y: f32[3] = remap(%v, %i, map=[0])", "input 1 must broadcast to the domain"},
           {"%y: f32[4] = pad(%v, map=[s0{0..3}])", "the constant must be a number"},
           {"%y: f32[2, 3] = scatter(%x, %v, op=sub, map=[0, 0])", "the op must be cast, add, mul, min or max"},
           {"%y: f32[2, 3] = scatter(%x, %v, map=[s0{0..2}, 0])", "the map reaches 2 in dimension 0 of size 2"},
           {"%y: f32[5] = cat(%v, %v, dims=[0])", "the parts add up to 6"},
           {"%y: f32[4, 4] = cat(%x, %x, dims=[0])", "input 0 must have the result's other sizes"},
           {"%y: f32[1, 1] = reduce(%x, op=add, dims=[1, 0])", "dims must ascend"},
           {"%y: f32[2, 3] = reduce(%x, op=add, dims=[1])", "the input's sizes, with one at dims"},
           {"%y: f16[2, 1] = reduce(%h, op=max, dims=[1])", "max is not defined on f16"},
           {"%y: f32[2, 3] = matmul(%x, %x)", "the sizes of the factors must fit the result"},
           {"%y: f32[2, 3] = attention(%x, %x, %x, %v, %v, %b, %v)", "input 3 must broadcast to the scores"},
           {"guard(%x)", "the condition must be bool"},
           {"%y: f32[3] = call aten::neg(%v, 1)", "the number of arguments must be 1"},
           {"%y: f32[3] = call aten::neg_(%v)", "'self' must be marked as written"},
           {"%y: f32[3] = call aten::neg.out(%v, %v)", "'out' must be marked as written"},
           {"call aten::neg_(written %v)", "each written tensor must have a result"},
           {"call aten::neg_(wrapped(1))", "the operator writes the constant 'self'"},
           {"%y: f32[3] = call aten::cat(tensors[%v, _], 0)", "the list 'tensors' has a gap"},
           {"write %v = %v", "%4 is written, but is not an input"},
           {"write %x = %h", "%0 is written with another type"},
           {"write %x = %x\nwrite %x = %x", "%0 is written twice"},
           {"return _", "is returned, but not defined"},
       }) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, rule, error_of(kOperands + line));
  }
}

TEST(GraphVerifier, AcceptsAReflectionThoughItsBoundsAreLoose) {
  EXPECT_EQ(error_of(std::string(kOperands) + "%y: f32[5] = remap(%v, map=[max(s0{0..4} - 2, 2 - s0{0..4})])"),
            "no error");
}

}  // namespace
}  // namespace fusee::graph
