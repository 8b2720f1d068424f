#include "schedule/batches.h"

#include <optional>
#include <vector>

#include "graph/lifetimes.h"
#include "schedule/siblings.h"
#include "schedule/touches.h"

namespace fusee::schedule {
namespace {

constexpr size_t kMaxBatch = 64;

/// Of neighbouring kernels.
struct Launches {
  std::vector<KernelStep*> kernels;
  Touches touches;
  double cost = 0;

  void add(const Launches& other) {
    kernels.insert(kernels.end(), other.kernels.begin(), other.kernels.end());
    touches.add(other.touches);
    cost += other.cost;
  }

  void join() const {
    if (cost < 2 * loops::kMinCostPerThread) return;
    for (KernelStep* kernel : std::span(kernels).subspan(1)) kernel->joins_previous = true;
  }
};

/// Nothing if it cannot be part of a batch. `exists` tells the buffers that earlier steps have made.
std::optional<Launches> launch_of(const graph::Graph& graph, std::span<Step> siblings,
                                  const std::vector<bool>& exists) {
  Launches launch;
  for (Step& step : siblings) {
    auto* kernel = std::get_if<KernelStep>(&step);
    if (kernel == nullptr || may_stop(step)) return std::nullopt;
    for (const loops::Buffer& buffer : kernel->nest.buffers) {
      if (buffer.tag == graph::kNone) continue;
      if (buffer.written && !exists[buffer.tag] && graph::is_large(graph.type(buffer.tag))) return std::nullopt;
      launch.touches.buffers[buffer.tag] |= buffer.written;
    }
    launch.kernels.push_back(kernel);
    launch.cost += kernel->cost;
  }
  return launch;
}

}  // namespace

void join_batches(const graph::Graph& graph, std::span<Step> steps) {
  std::vector<bool> exists(graph.value_count());
  for (const graph::ValueId input : graph.inputs()) exists[input] = true;
  Launches batch;
  for (int first = 0; first < std::ssize(steps);) {
    const std::span<Step> siblings = steps.subspan(first, siblings_of(steps, first).second - first + 1);
    const std::optional<Launches> launch = launch_of(graph, siblings, exists);
    if (!launch || batch.touches.conflict(launch->touches) || batch.kernels.size() >= kMaxBatch)
      std::exchange(batch, {}).join();
    if (launch) batch.add(*launch);
    for (const Step& step : siblings) {
      for (const graph::ValueId buffer : buffers_of(step)) exists[buffer] = true;
    }
    first += static_cast<int>(siblings.size());
  }
  batch.join();
}

}  // namespace fusee::schedule
