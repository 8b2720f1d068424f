// The scratch memory that the programs of a function share. One block is kept between calls; calls that run at the same
// time get their own.
#pragma once

#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <atomic>
#include <cstddef>

#include "runtime/pages.h"

namespace fusee::runtime {

class Arena {
  struct Block {
    at::DataPtr memory;
    size_t bytes;
  };

 public:
  class Lease {
   public:
    Lease(Arena& arena, size_t bytes) : arena_(&arena), block_(bytes == 0 ? nullptr : arena.take(bytes)) {}
    ~Lease() {
      if (block_ != nullptr) delete arena_->spare_.exchange(block_, std::memory_order_acq_rel);
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    std::byte* get() const { return block_ == nullptr ? nullptr : static_cast<std::byte*>(block_->memory.get()); }

   private:
    Arena* arena_;
    Block* block_;
  };

  ~Arena() { delete spare_.load(); }

 private:
  Block* take(size_t bytes) {
    Block* block = spare_.exchange(nullptr, std::memory_order_acq_rel);
    if (block != nullptr && block->bytes >= bytes) return block;
    // Sizes that grow, as a cache's do, would otherwise fault new pages in on every call.
    if (block != nullptr) bytes = std::max(bytes, block->bytes + block->bytes / 2);
    delete block;
    // Through PyTorch's allocator, so that its profiler counts the block.
    at::DataPtr memory = c10::GetDefaultCPUAllocator()->allocate(bytes);
    prefer_huge_pages(memory.get(), bytes);
    return new Block{std::move(memory), bytes};
  }

  std::atomic<Block*> spare_ = nullptr;
};

}  // namespace fusee::runtime
