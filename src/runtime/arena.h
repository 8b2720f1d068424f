// The scratch memory of a program. One block is kept between calls; calls that run at the same time get their own.
#pragma once

#include <c10/core/impl/alloc_cpu.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <new>

#include "runtime/pages.h"

namespace fusee::runtime {

class Arena {
  /// Stands in front of its memory.
  struct alignas(64) Block {
    size_t bytes;
  };

 public:
  class Lease {
   public:
    Lease(Arena& arena, size_t bytes) : arena_(&arena), block_(bytes == 0 ? nullptr : arena.take(bytes)) {}
    ~Lease() {
      if (block_ == nullptr) return;
      if (Block* displaced = arena_->spare_.exchange(block_, std::memory_order_acq_rel)) c10::free_cpu(displaced);
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    std::byte* get() const { return block_ == nullptr ? nullptr : reinterpret_cast<std::byte*>(block_ + 1); }

   private:
    Arena* arena_;
    Block* block_;
  };

  ~Arena() { c10::free_cpu(spare_.load()); }

 private:
  Block* take(size_t bytes) {
    Block* block = spare_.exchange(nullptr, std::memory_order_acq_rel);
    if (block != nullptr && block->bytes >= bytes) return block;
    // Sizes that grow, as a cache's do, would otherwise fault new pages in on every call.
    if (block != nullptr) bytes = std::max(bytes, block->bytes + block->bytes / 2);
    c10::free_cpu(block);
    return new (allocate_for_long(sizeof(Block) + bytes)) Block{bytes};
  }

  std::atomic<Block*> spare_ = nullptr;
};

}  // namespace fusee::runtime
