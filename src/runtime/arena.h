// The scratch memory of a program. One block is kept between calls; calls that run at the same time get their own.
#pragma once

#include <c10/core/impl/alloc_cpu.h>

#include <atomic>
#include <cstddef>
#include <memory>

namespace fusee::runtime {

class Arena {
  struct GiveBack {
    Arena* arena;
    void operator()(std::byte* block) const {
      if (std::byte* displaced = arena->spare_.exchange(block, std::memory_order_acq_rel)) c10::free_cpu(displaced);
    }
  };

 public:
  using Lease = std::unique_ptr<std::byte, GiveBack>;

  explicit Arena(size_t bytes) : bytes_(bytes) {}
  ~Arena() { c10::free_cpu(spare_.load()); }

  Lease borrow() {
    if (bytes_ == 0) return {nullptr, {this}};
    std::byte* block = spare_.exchange(nullptr, std::memory_order_acq_rel);
    return {block != nullptr ? block : static_cast<std::byte*>(c10::alloc_cpu(bytes_)), {this}};
  }

 private:
  size_t bytes_;
  std::atomic<std::byte*> spare_ = nullptr;
};

}  // namespace fusee::runtime
