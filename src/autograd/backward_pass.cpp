#include "autograd/backward_pass.h"

#include <algorithm>
#include <iterator>

#include "driver/operator_call.h"
#include "support/compilation.h"

namespace fusee::autograd {
namespace {

std::vector<int> without(const std::vector<int>& sorted, const std::vector<int>& others) {
  std::vector<int> rest;
  std::ranges::set_difference(sorted, others, std::back_inserter(rest));
  return rest;
}

}  // namespace

BackwardPass::BackwardPass(const Split& split, int index, const Compiler& compiler, sym::CalculatorBuilder& calculator)
    : split_(&split), index_(index), compiler_(&compiler) {
  const passes::Joint::Pass& pass = split.joint.passes[index];
  Slice whole =
      slice(split, index, {std::vector(pass.tangents.size(), true), std::vector(pass.gradients.size(), true)});
  readers_ = std::move(whole.readers);
  needs_ = std::move(whole.needs);
  for (const graph::ValueId tangent : pass.tangents) {
    tangents_.emplace_back();
    if (tangent != graph::kNone) tangents_.back() = driver::shape_of(split.joint.graph.type(tangent), calculator);
  }
}

const BackwardPass::Plan& BackwardPass::plan_for(const Request& request) const {
  if (const Plan* known = find_plan(request)) return *known;
  const Compilation compilation;
  const std::scoped_lock lock(mutex_);
  if (const Plan* known = find_plan(request)) return *known;
  Slice part = slice(*split_, index_, request);
  Executable run = (*compiler_)(std::move(part.graph));
  std::vector<int> frees = without(needs_, needs_of(*split_, without(readers_, part.readers)));
  newest_ = &plans_.emplace_back(Plan{request, std::move(part), std::move(run), std::move(frees), newest_});
  return plans_.back();
}

const BackwardPass::Plan* BackwardPass::find_plan(const Request& request) const {
  const Plan* plan = newest_;
  while (plan != nullptr && plan->request != request) plan = plan->older;
  return plan;
}

}  // namespace fusee::autograd
