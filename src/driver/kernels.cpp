#include "driver/kernels.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <exception>
#include <unordered_map>

#include "loops/fingerprint.h"
#include "runtime/parallel.h"

namespace fusee::driver {
namespace {

/// The nests that one thread compiles together, as setting LLVM up costs as much as a small kernel.
struct Batch {
  std::vector<const loops::Nest*> nests;
  size_t size = 0;
  codegen::Library library;
  std::exception_ptr error;
};

size_t size_of(const loops::Nest& nest) {
  size_t size = 20;
  for (const loops::Instruction& instruction : nest.instructions) size += is_math_function(instruction.op) ? 20 : 1;
  return size;
}

}  // namespace

Kernels emit_kernels(const schedule::Schedule& schedule, const codegen::Jit& jit) {
  std::vector<Batch> batches(at::get_num_threads());
  std::unordered_map<std::string, std::pair<Batch*, size_t>> homes;
  std::vector<std::pair<Batch*, size_t>> home_of_step(schedule.steps.size());
  for (size_t step = 0; step < schedule.steps.size(); ++step) {
    const auto* kernel = std::get_if<schedule::KernelStep>(&schedule.steps[step]);
    if (kernel == nullptr) continue;
    Batch& lightest = *std::ranges::min_element(batches, {}, &Batch::size);
    const auto [home, is_new] = homes.try_emplace(fingerprint(kernel->nest), &lightest, lightest.nests.size());
    if (is_new) {
      lightest.nests.push_back(&kernel->nest);
      lightest.size += size_of(kernel->nest);
    }
    home_of_step[step] = home->second;
  }

  const auto used = std::span(batches).first(std::min(batches.size(), homes.size()));
  runtime::parallel_for(static_cast<int64_t>(used.size()), 1, [&](int64_t begin, int64_t end) {
    for (Batch& batch : used.subspan(begin, end - begin)) {
      try {
        batch.library = jit.compile(batch.nests);
      } catch (...) {
        batch.error = std::current_exception();
      }
    }
  });

  Kernels kernels;
  for (const Batch& batch : used) {
    if (batch.error) std::rethrow_exception(batch.error);
    kernels.code.push_back(batch.library.owner);
  }
  for (const auto& [batch, index] : home_of_step) {
    kernels.of_step.push_back(batch == nullptr ? nullptr : batch->library.kernels[index]);
  }
  return kernels;
}

}  // namespace fusee::driver
