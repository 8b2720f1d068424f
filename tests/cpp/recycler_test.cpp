#include "trace/recycler.h"

#include <ATen/ATen.h>
#include <c10/core/CPUAllocator.h>
#include <gtest/gtest.h>

#include <thread>

namespace fusee::tracing {
namespace {

constexpr int64_t kRecycledElements = 100'003;

TEST(Recycler, HandsADeadTensorsMemoryToOneOfAboutItsSize) {
  const Recycler recycler;
  const void* dead = at::empty({kRecycledElements}).const_data_ptr();
  const at::Tensor larger = at::ones({2 * kRecycledElements});
  const at::Tensor alike = at::ones({kRecycledElements + 1});
  EXPECT_NE(larger.const_data_ptr(), dead);
  EXPECT_EQ(alike.const_data_ptr(), dead);
  EXPECT_NE(at::ones({kRecycledElements}).const_data_ptr(), dead);
}

TEST(Recycler, ItsTensorsMayOutliveItOrDieElsewhere) {
  at::Tensor survivor;
  {
    const Recycler recycler;
    survivor = at::ones({kRecycledElements});
    std::jthread([moved = survivor * 2]() mutable { moved = at::zeros({kRecycledElements}); }).join();
    c10::GetCPUAllocator()->raw_deallocate(c10::GetCPUAllocator()->raw_allocate(kRecycledElements));
  }
  EXPECT_EQ(c10::GetCPUAllocator(), c10::GetDefaultCPUAllocator());
  const Recycler later;
  EXPECT_EQ(survivor.resize_({2 * kRecycledElements}).slice(0, 0, kRecycledElements).sum().item<int64_t>(),
            kRecycledElements);
}

TEST(Recycler, LeavesAProgramsOwnAllocatorInPlace) {
  c10::Allocator* const own = c10::GetDefaultMobileCPUAllocator();
  c10::SetCPUAllocator(own);
  {
    const Recycler recycler;
    EXPECT_EQ(c10::GetCPUAllocator(), own);
  }
  EXPECT_EQ(c10::GetCPUAllocator(), own);
  c10::SetCPUAllocator(c10::GetDefaultCPUAllocator());
}

}  // namespace
}  // namespace fusee::tracing
