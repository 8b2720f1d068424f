#include "codegen/jit.h"

#include <algorithm>
#include <atomic>
#include <iostream>
#include <map>

#include "codegen/cache/disk_cache.h"
#include "codegen/generator.h"
#include "codegen/loader.h"
#include "support/debug.h"
#include "support/embedder.h"

namespace fusee::codegen {
namespace {

/// A nest that has no code yet.
struct Job {
  const loops::Nest* nest = nullptr;
  Digest key;
  size_t object = 0;
  size_t cost = 0;
};

size_t cost_to_compile(const loops::Nest& nest) {
  size_t cost = 0;
  for (const loops::Instruction& instruction : nest.instructions) cost += is_math_function(instruction.op) ? 20 : 1;
  return cost;
}

/// Each kernel is an object file of its own, so that the cache serves it in any company.
void run_jobs(std::vector<Job> jobs, const Machine& machine, const DiskCache& cache, const Spread& spread,
              std::span<std::string> objects) {
  if (jobs.empty()) return;
  std::ranges::sort(jobs, std::greater(), &Job::cost);  // So that the threads finish together.
  std::atomic<size_t> next = 0;
  std::atomic_flag has_failed;
  std::exception_ptr failure;
  spread(std::ssize(jobs), [&] {
    try {
      Generator generator(machine, llvm::CodeGenFileType::ObjectFile);
      for (size_t i = next++; i < jobs.size() && !has_failed.test(); i = next++) {
        Embedder::current().check_for_interrupt();
        const Job& job = jobs[i];
        objects[job.object] = generator.generate({&job.nest, 1});
        cache.keep(job.key, objects[job.object]);
      }
    } catch (...) {
      if (!has_failed.test_and_set()) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

Jit::Jit(const std::string& cpu) : machine_(std::make_shared<Machine>(describe_machine(cpu))) {}

const loops::Target& Jit::target() const { return machine_->target; }

std::string Jit::assembly(std::span<const loops::Nest* const> nests) const {
  return Generator(*machine_, llvm::CodeGenFileType::AssemblyFile).generate(nests);
}

Library Jit::compile(std::span<const loops::Nest* const> nests, const Spread& spread) const {
  if (machine_->is_foreign) throw Error("this machine cannot run code for " + machine_->builder.getCPU() + ".");
  const DiskCache cache = DiskCache::from_environment();
  const Digest setting = digest_of(*machine_);
  std::map<Digest, size_t> object_of_key;
  std::vector<size_t> object_of_nest;
  std::vector<std::string> objects;
  std::vector<Job> jobs;
  for (const loops::Nest* nest : nests) {
    const Digest key = key_of(*nest, setting);
    const auto [known, is_new] = object_of_key.try_emplace(key, objects.size());
    object_of_nest.push_back(known->second);
    if (!is_new) continue;
    if (debugging("asm")) std::cerr << assembly({&nest, 1});
    std::optional<std::string> kept = debugging("llvm") ? std::nullopt : cache.find(key);
    if (!kept) jobs.push_back({nest, key, objects.size(), cost_to_compile(*nest)});
    objects.push_back(std::move(kept).value_or(""));
  }
  if (debugging("cache"))
    std::cerr << "fusee: the cache has " << objects.size() - jobs.size() << " of " << objects.size() << " kernels\n";
  run_jobs(std::move(jobs), *machine_, cache, spread, objects);

  const Library distinct = load_objects(objects);
  Library library{.owner = distinct.owner};
  for (const size_t object : object_of_nest) library.kernels.push_back(distinct.kernels[object]);
  return library;
}

}  // namespace fusee::codegen
