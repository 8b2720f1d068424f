#include "ops/functional_twin.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace fusee::ops {
namespace {

std::string twin_name(const char* name, const char* overload) {
  const Twin* twin = twin_of(c10::Dispatcher::singleton().findSchemaOrThrow(name, overload));
  return twin != nullptr ? toString(twin->op.operator_name()) : "";
}

TEST(FunctionalTwin, IsFoundByTheSchemas) {
  EXPECT_EQ(twin_name("aten::add_", "Tensor"), "aten::add.Tensor");
  EXPECT_EQ(twin_name("aten::pow_", "Scalar"), "aten::pow.Tensor_Scalar");
  EXPECT_EQ(twin_name("aten::__ilshift__", "Tensor"), "aten::__lshift__.Tensor");
  EXPECT_EQ(twin_name("aten::polygamma_", ""), "aten::polygamma");
  EXPECT_EQ(twin_name("aten::normal_", ""), "aten::normal_functional");
  EXPECT_EQ(twin_name("aten::max", "dim_max"), "aten::max.dim");
  EXPECT_EQ(twin_name("aten::arange", "start_out"), "aten::arange.start_step");
  EXPECT_EQ(twin_name("aten::_foreach_mul_", "List"), "aten::_foreach_mul.List");
  EXPECT_EQ(twin_name("aten::_fused_adam_", ""), "aten::_fused_adam");
  EXPECT_EQ(twin_name("aten::add", "Tensor"), "");
}

/// Composite operators never reach a recording, and those that only change a geometry become views.
bool needs_twin(const c10::OperatorHandle& op) {
  return op.operator_name().name.starts_with("aten::") && op.schema().is_mutable() &&
         !op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) && !op.hasTag(at::Tag::inplace_view);
}

TEST(FunctionalTwin, ExistsForEveryOverloadThatWritesButAFewInternalOnes) {
  std::vector<std::string> without;
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = c10::Dispatcher::singleton().findSchema(name);
    if (!op || !needs_twin(*op)) continue;
    const Twin* twin = twin_of(*op);
    if (twin == nullptr || twin->op.schema().is_mutable()) without.push_back(toString(name));
  }
  // Newer releases of torch have more of these, for GPUs.
  std::erase_if(without,
                [](const std::string& name) { return name.ends_with("_attention_forward_no_dropout_inplace"); });
  EXPECT_THAT(without, testing::UnorderedElementsAre(
                           "aten::_cummax_helper", "aten::_cummin_helper", "aten::_fill_mem_eff_dropout_mask_",
                           "aten::_slow_conv2d_backward.grad_input", "aten::adaptive_avg_pool3d_backward.grad_input",
                           "aten::record_stream", "aten::shallow_copy_data_"));
}

TEST(FunctionalName, OfAnyOverloadThatWritesIsThatOfNoneThatWrites) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  int walked = 0;
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    if (!op || !op->schema().is_mutable()) continue;
    ++walked;
    const std::string functional = functional_name(*op);
    const size_t dot = functional.find('.');
    const c10::OperatorName parts(functional.substr(0, dot), dot == functional.npos ? "" : functional.substr(dot + 1));
    if (const std::optional<c10::OperatorHandle> named = dispatcher.findSchema(parts)) {
      EXPECT_FALSE(named->schema().is_mutable()) << name << " is shown as " << functional;
    } else {
      EXPECT_THAT(parts.name, testing::EndsWith("_functional"));
      EXPECT_THAT(parts.overload_name, testing::Not(testing::ContainsRegex("(^|_)out$")));
    }
  }
  EXPECT_GT(walked, 1400);
}

}  // namespace
}  // namespace fusee::ops
