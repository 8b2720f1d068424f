#include "api/programs.h"

#include <ATen/Parallel.h>
#include <ATen/record_function.h>

#include <algorithm>
#include <iostream>

#include "api/verify.h"
#include "driver/compile.h"
#include "driver/interpret.h"
#include "support/compilation.h"
#include "support/debug.h"
#include "support/embedder.h"
#include "sym/diagnosis.h"

namespace fusee::api {

using runtime::Outcome;

void add_operators(std::vector<std::string> names, Stats& stats) {
  for (std::string& op : names) {
    if (std::ranges::count(stats.aten_ops, op) == 0) stats.aten_ops.push_back(std::move(op));
  }
}

std::string Programs::Entry::reason(std::vector<std::string> names) const {
  if (predecessor == nullptr) return "";
  if (follows_thaw) return "a frozen tensor has changed";
  const sym::Scope* scope = predecessor->program->scope();
  const auto breach = scope ? sym::Diagnosis(*scope, std::move(names)).broken_assumption(free) : std::nullopt;
  if (!breach) return c10::str("program ", predecessor->number, " was made for other data");
  return c10::str(breach->values, ", and program ", predecessor->number, " assumes ", breach->condition);
}

Programs::Programs(std::string name, graph::Graph graph, std::span<const int64_t> free, bool verify)
    : name_(std::move(name)), graph_(std::move(graph)), verify_(verify) {
  const Compilation compilation;
  compile({}, free);
}

Programs::Programs(std::string name, graph::Graph graph, std::optional<driver::Freezer> freezer, bool verify)
    : name_(std::move(name)), graph_(std::move(graph)), verify_(verify), attempts_(0), freezer_(std::move(freezer)) {}

Outcome Programs::run(Host& host, const Operands& operands) {
  std::optional<at::RecordFunction> event;
  if (auto profilers = at::getStepCallbacksUnlessEmpty(at::RecordScope::USER_SCOPE))
    event.emplace(std::move(*profilers)).before("fusee: " + name_);
  // A round is repeated only if another thread has used up an attempt.
  for (bool has_attempted = false;;) {
    const int seen = attempts_.load(std::memory_order_acquire);
    Outcome outcome = run_fitting(host, operands);
    if (outcome != Outcome::Unfit || has_attempted || seen == kMaxPrograms) return outcome;
    host.run_long([&] {
      outcome = find_data(operands);
      has_attempted = outcome == Outcome::Done && attempt(operands, seen);
    });
    if (outcome != Outcome::Done) return outcome;
  }
}

std::string Programs::refusal() const {
  const std::scoped_lock lock(failure_mutex_);
  if (!failure_.empty()) return c10::str("compiling it failed: ", failure_);
  if (attempts_ < kMaxPrograms) {
    return "a value that it reads from a tensor lies so near an edge case that rounding decides which code it needs.";
  }
  return c10::str("one trace of it has been compiled ", kMaxPrograms,
                  " times, and this call's sizes and numbers fit none of the programs. fusee.explain says why.");
}

void Programs::add_to(Stats& stats) const {
  for (int index = 0; index < entries_.size(); ++index) {
    const runtime::Program& program = *entries_[index].program;
    ++stats.programs;
    stats.kernels += program.kernel_count();
    add_operators(program.operator_names(), stats);
  }
}

Outcome Programs::run_fitting(Host& host, const Operands& operands) {
  Outcome outcome = Outcome::Unfit;
  entries_.find([&](Entry& entry) {
    outcome = run_entry(entry, host, operands);
    return outcome != Outcome::Unfit;
  });
  return outcome;
}

Outcome Programs::run_entry(Entry& entry, Host& host, const Operands& operands) const {
  if (!entry.frozen.empty() && !promises_hold(entry.frozen, operands.inputs)) return Outcome::Unfit;
  const auto run_plainly = [&] {
    return entry.program->run(operands.inputs, operands.free, operands.outputs, operands.arena, operands.expendable);
  };
  const bool verifies = entry.awaits_verification.load(std::memory_order_relaxed);
  if (!verifies && !entry.is_long) return run_plainly();
  Outcome outcome = Outcome::Failed;
  host.run_long([&] {
    outcome = verifies ? run_verified(name_, graph_, *entry.program, operands.inputs, operands.free, operands.outputs)
                       : run_plainly();
  });
  if (verifies && outcome == Outcome::Done) entry.awaits_verification = false;
  return outcome;
}

/// An unfit program stops before it has read all the data, and the next one is compiled for all of them.
Outcome Programs::find_data(const Operands& operands) const {
  if (!graph_.scope || !graph_.scope->has_data()) return Outcome::Done;
  try {
    return driver::find_data(graph_, operands.inputs, operands.free) ? Outcome::Done : Outcome::Missed;
  } catch (const std::exception& error) {
    rethrow_if_interrupt(error);
    return Outcome::Failed;
  }
}

bool Programs::attempt(const Operands& operands, int seen) {
  const Compilation compilation;
  const std::scoped_lock lock(mutex_);
  if (attempts_ != seen) return false;
  try {
    compile(operands.inputs, operands.free);
  } catch (const std::exception& error) {
    rethrow_if_interrupt(error);
    if (is_out_of_memory(error) && !freezer_) throw;
    const std::scoped_lock failure_lock(failure_mutex_);
    failure_ = error.what();
  }
  ++attempts_;
  return true;
}

void Programs::compile(std::span<const at::Tensor> inputs, std::span<const int64_t> free) {
  auto entry = std::make_unique<Entry>();
  entry->number = entries_.size() + 1;
  entry->free.assign(free.begin(), free.end());
  entry->threads = at::get_num_threads();
  if (entries_.size() > 0) {
    entry->predecessor = &entries_.recent();
    entry->follows_thaw = !promises_hold(entry->predecessor->frozen, inputs);
    if (debugging("trace"))
      std::cerr << c10::str("fusee: compiling another program of ", name_, ": ", entry->reason({}), "\n");
  }
  if (freezer_) {
    entry->constants = freezer_->choose(graph_, inputs);
    entry->program = freezer_->compile(graph_, inputs, free, *entry->constants, entry->frozen);
  } else {
    entry->program = driver::compile(graph_, free);
  }
  entry->is_long = entry->program->is_long();
  entry->awaits_verification = verify_;
  entries_.publish(std::move(entry));
}

}  // namespace fusee::api
