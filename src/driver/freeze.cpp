#include "driver/freeze.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/from_blob.h>
#include <fusee/error.h>

#include <algorithm>

#include "passes/pack_weights.h"
#include "runtime/pages.h"

namespace fusee::driver {
namespace {

/// Each change costs a compilation and a copy of the weights. Past this many, what changes is no longer frozen.
constexpr int kMaxChanges = 3;
/// Past this many, nothing is.
constexpr int kMaxChangesInAll = 8;

/// A tensor for each output. They share one block of memory, so that small ones get huge pages too, but not a storage,
/// within which `as_strided` could reach another.
std::vector<at::Tensor> allocate_outputs(const graph::Graph& graph) {
  std::vector<int64_t> starts{0};
  for (const graph::ValueId output : graph.outputs) {
    const sym::Expr bytes =
        graph.type(output).span() * static_cast<int64_t>(c10::elementSize(graph.type(output).dtype));
    starts.push_back(starts.back() + sym::ceil_div(bytes, loops::kCacheLine).value() * loops::kCacheLine);
  }
  const at::Tensor block = at::detail::empty_cpu({starts.back()}, c10::kByte);
  runtime::prefer_huge_pages(block.mutable_data_ptr(), starts.back());
  std::vector<at::Tensor> tensors;
  tensors.reserve(graph.outputs.size());
  for (const graph::ValueId output : graph.outputs) {
    const graph::Type& type = graph.type(output);
    tensors.push_back(at::from_blob(
        block.mutable_data_ptr<uint8_t>() + starts[tensors.size()], sym::values(type.sizes), sym::values(type.strides),
        [block](void* /*memory*/) {}, at::dtype(type.dtype)));
  }
  return tensors;
}

std::vector<at::Tensor> run_once(graph::Graph graph, std::vector<at::Tensor> inputs) {
  std::vector<at::Tensor> results = allocate_outputs(graph);
  inputs.insert(inputs.end(), results.begin(), results.end());
  for (const graph::ValueId output : std::exchange(graph.outputs, {}))
    graph.writes.push_back({graph.add_input(graph.type(output)), output});
  runtime::Tensors none;
  if (compile(graph, {})->run(inputs, {}, none) != runtime::Outcome::Done)
    throw Error("an operator raises on its frozen tensors.");
  return results;
}

}  // namespace

Freezer::Freezer(Frozen& frozen, std::span<const int> state) : frozen_(&frozen) {
  for (const int position : state) candidates_.push_back({position});
}

std::unique_ptr<runtime::Program> Freezer::compile(const graph::Graph& graph, std::span<const at::Tensor> inputs,
                                                   std::span<const int64_t> free, std::span<const int> chosen,
                                                   std::vector<FrozenInput>& folded) {
  const auto evaluate = [&](const graph::Graph& constants, std::span<const int> positions) {
    std::vector<at::Tensor> read;
    for (const int position : positions) {
      const Promise* promise = &frozen_->promises.about(read.emplace_back(inputs[position]));
      folded.push_back({position, promise});
      std::ranges::lower_bound(candidates_, position, {}, &Candidate::position)->promises.push_back(promise);
    }
    return frozen_->folded.evaluate(constants, folded,
                                    [&](const graph::Graph& missing) { return run_once(missing, read); });
  };
  return driver::compile(graph, free, freezing_pass(chosen, evaluate));
}

std::vector<int> Freezer::choose(const graph::Graph& graph, std::span<const at::Tensor> inputs) {
  const auto promise_about = [&](const Candidate& each) { return &frozen_->promises.about(inputs[each.position]); };
  const auto has_changed = [&](const Candidate& each) {
    const Promise* promise = promise_about(each);
    return !each.promises.empty() && std::ranges::count(each.promises, promise) == 0;
  };
  // This makes the promises too, before the writes that may break them are noted.
  if (std::ranges::count_if(candidates_, has_changed) > 0) ++changes_;
  frozen_->promises.note_writes(inputs, written_inputs(graph));
  if (changes_ > kMaxChanges) std::erase_if(candidates_, has_changed);
  if (changes_ > kMaxChangesInAll) candidates_.clear();

  std::vector<int> chosen;
  for (const Candidate& each : candidates_) {
    if (promise_about(each)->holds_for(inputs[each.position])) chosen.push_back(each.position);
  }
  return chosen;
}

LastPass freezing_pass(std::span<const int> chosen, passes::Evaluator evaluate) {
  return [chosen, evaluate = std::move(evaluate)](const graph::Graph& lowered, const loops::Target& target) {
    return passes::fold_constants(passes::pack_weights(lowered, chosen, target), chosen, evaluate);
  };
}

std::vector<int> written_inputs(const graph::Graph& graph) {
  std::vector<int> positions;
  positions.reserve(graph.writes.size());
  for (const graph::Write& write : graph.writes)
    positions.push_back(
        static_cast<int>(std::ranges::lower_bound(graph.inputs(), write.input) - graph.inputs().begin()));
  return positions;
}

}  // namespace fusee::driver
