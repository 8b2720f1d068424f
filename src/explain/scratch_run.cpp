#include "explain/scratch_run.h"

#include <c10/core/CPUAllocator.h>

#include <bit>
#include <map>
#include <numeric>

#include "explain/example.h"
#include "explain/stopwatch.h"
#include "graph/lifetimes.h"

namespace fusee::explain {
namespace {

/// Repeated, it is a number of moderate size in each float type, and so takes no slow path.
constexpr uint8_t kPlainFloatByte = 0x3F;

c10::DataPtr make_scratch(const graph::Graph& graph, const graph::Type& type) {
  const auto bytes = static_cast<size_t>(example(graph, graph::bytes_of(type)));
  c10::DataPtr memory = c10::GetCPUAllocator()->allocate(bytes);
  if (type.dtype == c10::kLong) {
    // Indices that differ make a gather read as much memory as it would for real ones.
    const std::span indices(static_cast<int64_t*>(memory.get()), bytes / sizeof(int64_t));
    std::iota(indices.begin(), indices.end(), 0);
  } else {
    std::fill_n(static_cast<uint8_t*>(memory.get()), bytes, c10::isFloatingType(type.dtype) ? kPlainFloatByte : 1);
  }
  return memory;
}

}  // namespace

double time_on_scratch(const graph::Graph& graph, driver::Steps launch, std::span<const loops::Kernel> code) {
  std::map<graph::ValueId, c10::DataPtr> memory;
  std::vector<std::vector<void*>> arguments(launch.size());
  std::vector<runtime::Job> jobs;
  for (size_t i = 0; i < launch.size(); ++i) {
    const auto& step = std::get<schedule::KernelStep>(launch[i]);
    for (const loops::Buffer& buffer : step.nest.buffers) {
      if (buffer.space == loops::Buffer::Space::Local) continue;
      if (!memory.contains(buffer.tag)) memory[buffer.tag] = make_scratch(graph, graph.type(buffer.tag));
      arguments[i].push_back(static_cast<std::byte*>(memory[buffer.tag].get()) + buffer.offset);
    }
    for (const sym::Expr& parameter : step.nest.parameters)
      arguments[i].push_back(std::bit_cast<void*>(example(graph, parameter)));
    jobs.push_back(
        {code[i], arguments[i].data(), example(graph, step.nest.tasks()), step.cost / loops::kMinCostPerThread});
  }
  return best_seconds(jobs);
}

}  // namespace fusee::explain
