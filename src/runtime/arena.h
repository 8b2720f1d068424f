// The scratch memory that the programs of a function share. One block is kept between calls; calls that run at the same
// time get their own.
#pragma once

#include <c10/core/CPUAllocator.h>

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
      if (Block* displaced = arena_->spare_.exchange(block_, std::memory_order_acq_rel)) release(displaced);
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    std::byte* get() const { return block_ == nullptr ? nullptr : reinterpret_cast<std::byte*>(block_ + 1); }

   private:
    Arena* arena_;
    Block* block_;
  };

  ~Arena() { release(spare_.load()); }

 private:
  Block* take(size_t bytes) {
    Block* block = spare_.exchange(nullptr, std::memory_order_acq_rel);
    if (block != nullptr && block->bytes >= bytes) return block;
    // Sizes that grow, as a cache's do, would otherwise fault new pages in on every call.
    if (block != nullptr) bytes = std::max(bytes, block->bytes + block->bytes / 2);
    release(block);
    // Through PyTorch's allocator, so that its profiler counts the block.
    void* memory = c10::GetDefaultCPUAllocator()->raw_allocate(sizeof(Block) + bytes);
    prefer_huge_pages(memory, bytes);
    return new (memory) Block{bytes};
  }

  static void release(Block* block) {
    if (block != nullptr) c10::GetDefaultCPUAllocator()->raw_deallocate(block);
  }

  std::atomic<Block*> spare_ = nullptr;
};

}  // namespace fusee::runtime
