#include "trace/recycler.h"

#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <array>
#include <utility>

namespace fusee::tracing {
namespace {

constexpr size_t kMaxIdleBytes = size_t{64} << 20;
constexpr size_t kGradesPerDoubling = 16;

/// The sizes that blocks are rounded up to. The recording fills smaller holes itself, and glibc maps larger blocks.
constexpr auto kGrades = [] {
  std::array<size_t, 10 * kGradesPerDoubling + 1> grades{};
  for (size_t i = 0; i < grades.size(); ++i) {
    const size_t doubled = (size_t{32} << 10) << (i / kGradesPerDoubling);
    grades.at(i) = doubled + doubled / kGradesPerDoubling * (i % kGradesPerDoubling);
  }
  return grades;
}();

thread_local Recycler* current_recycler = nullptr;

c10::Allocator& default_allocator() { return *c10::GetDefaultCPUAllocator(); }

/// Like a tensor's own deleter, it still works when the process's exit has destroyed the allocator.
const c10::DeleterFnPtr kDefaultDeleter = default_allocator().raw_deleter();

}  // namespace

/// It lies in the block itself, so that freeing a tensor allocates nothing.
struct Recycler::IdleBlock {
  IdleBlock* next;
};

class Recycler::Allocator final : public c10::Allocator {
  [[gnu::noinline]] static void give_back(void* block, size_t grade) {
    current_recycler != nullptr ? current_recycler->keep(block, grade) : kDefaultDeleter(block);
  }

  /// A deleter is told no size, so each grade has its own.
  template <size_t... kGrade>
  static constexpr std::array<c10::DeleterFnPtr, sizeof...(kGrade)> deleters(std::index_sequence<kGrade...> /*all*/) {
    return {[](void* block) { give_back(block, kGrade); }...};
  }

 public:
  /// Storages point to it for as long as they live.
  static Allocator* get() {
    static auto* const allocator = new Allocator;
    return allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    static constexpr auto kDeleters = deleters(std::make_index_sequence<kGrades.size()>());
    // A profiler must see each tensor come and go.
    if (current_recycler == nullptr || bytes < kGrades.front() || bytes > kGrades.back() ||
        c10::memoryProfilingEnabled()) {
      return default_allocator().allocate(bytes);
    }
    const size_t grade = std::ranges::lower_bound(kGrades, bytes) - kGrades.begin();
    void* block = current_recycler->take(grade);
    if (block == nullptr) block = default_allocator().raw_allocate(kGrades.at(grade));
    return {block, block, kDeleters.at(grade), c10::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return kDefaultDeleter; }

  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
};

// Where the traces of two threads overlap, the end of one may leave the other with the default allocator.
Recycler::Recycler()
    : idle_(kGrades.size()),
      outer_(std::exchange(current_recycler, this)),
      has_installed_(c10::GetCPUAllocator() == &default_allocator()) {
  if (has_installed_) c10::SetCPUAllocator(Allocator::get());
}

Recycler::~Recycler() {
  if (has_installed_ && c10::GetCPUAllocator() == Allocator::get()) c10::SetCPUAllocator(&default_allocator());
  current_recycler = outer_;
  release_all();
}

void* Recycler::take(size_t grade) {
  if (idle_[grade] == nullptr) return nullptr;
  idle_bytes_ -= kGrades.at(grade);
  return std::exchange(idle_[grade], idle_[grade]->next);
}

void Recycler::keep(void* block, size_t grade) {
  if (idle_bytes_ + kGrades.at(grade) > kMaxIdleBytes) release_all();
  idle_[grade] = new (block) IdleBlock{idle_[grade]};
  idle_bytes_ += kGrades.at(grade);
}

void Recycler::release_all() {
  for (size_t grade = 0; grade < kGrades.size(); ++grade) {
    while (void* block = take(grade)) kDefaultDeleter(block);
  }
}

}  // namespace fusee::tracing
