#include "driver/compile.h"

#include <ATen/Parallel.h>
#include <c10/util/env.h>

#include <chrono>
#include <functional>
#include <iostream>

#include "driver/link.h"
#include "graph/printer.h"
#include "graph/verifier.h"
#include "passes/choose_layouts.h"
#include "passes/forward_updates.h"
#include "passes/instantiate.h"
#include "passes/lower.h"
#include "passes/match_attention.h"
#include "passes/scatter_onto_sums.h"
#include "passes/simplify.h"
#include "support/debug.h"
#include "support/embedder.h"

namespace fusee::driver {
namespace {

struct Pass {
  std::string name;
  std::function<graph::Graph(graph::Graph)> run;
};

template <class Work>
auto timed(std::string_view name, Work work) {
  Embedder::current().check_for_interrupt();
  const auto start = std::chrono::steady_clock::now();
  auto result = work();
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
  if (debugging("time")) std::cerr << "fusee: " << name << " took " << elapsed.count() << " ms\n";
  return result;
}

void run_passes(graph::Graph& graph, std::initializer_list<Pass> passes) {
  for (const Pass& pass : passes) {
    if (debugging("no-" + pass.name)) continue;
    graph = timed(pass.name, [&] { return pass.run(std::move(graph)); });
    if (!debugging("passes")) continue;
    std::cerr << "fusee: after " << pass.name << ":\n" << print(graph);
    verify(graph);
  }
  verify(graph);
}

}  // namespace

codegen::Jit make_jit() { return codegen::Jit(c10::utils::get_env("FUSEE_TARGET").value_or("")); }

schedule::Schedule lower_and_schedule(const graph::Graph& traced, std::span<const int64_t> free,
                                      const loops::Target& target, const LastPass& freeze) {
  const auto lower = [&](const graph::Graph& functional) { return passes::lower(functional, target.large_product); };
  graph::Graph graph = timed("instantiate", [&] { return passes::instantiate(traced, free); });
  run_passes(graph, {{"lower", lower}});
  run_passes(graph, {{"forward-updates", passes::forward_updates},
                     {"simplify", passes::simplify},
                     {"scatter-onto-sums", passes::scatter_onto_sums},
                     {"match-attention", passes::match_attention},
                     {"choose-layouts", passes::choose_layouts}});
  if (freeze) run_passes(graph, {{"freeze", [&](const graph::Graph& lowered) { return freeze(lowered, target); }}});
  schedule::Schedule schedule = timed("schedule", [&] { return schedule::make_schedule(std::move(graph), target); });
  if (debugging("schedule") || debugging("loops")) {
    std::cerr << "fusee: schedule:\n" << print(*schedule.graph) << print(schedule, debugging("loops"));
  }
  return schedule;
}

std::unique_ptr<runtime::Program> compile(const graph::Graph& graph, std::span<const int64_t> free,
                                          const LastPass& freeze) {
  const codegen::Jit jit = make_jit();
  loops::Target target = jit.target();
  target.threads = at::get_num_threads();
  const schedule::Schedule schedule = lower_and_schedule(graph, free, target, freeze);
  const schedule::MemoryPlan memory = timed("memory", [&] { return plan_memory(schedule); });
  if (debugging("schedule")) std::cerr << print(memory);
  Kernels kernels = timed("codegen", [&] { return emit_kernels(schedule, jit); });
  return timed("link", [&] { return link(schedule, memory, std::move(kernels)); });
}

}  // namespace fusee::driver
