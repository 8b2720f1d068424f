#include <fusee/error.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "codegen/jit.h"
#include "loops/builder.h"

namespace fusee::loops {
namespace {

using scalar::DType;
using scalar::Op;

/// Floats with an unreadable page on each side, pushed against one of them: any stray access crashes.
class FencedFloats {
 public:
  FencedFloats(int64_t count, bool at_end)
      : pages_(static_cast<char*>(mmap(nullptr, 3 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    mprotect(pages_ + page_, page_, PROT_READ | PROT_WRITE);
    data = {reinterpret_cast<float*>(at_end ? pages_ + 2 * page_ - count * sizeof(float) : pages_ + page_),
            static_cast<size_t>(count)};
    std::iota(data.begin(), data.end(), 0.0F);
  }
  ~FencedFloats() { munmap(pages_, 3 * page_); }

  std::span<float> data;

 private:
  size_t page_ = sysconf(_SC_PAGESIZE);
  char* pages_;
};

/// Runs the nest on buffers given by tag.
uint32_t run_nest(const Nest& nest, const std::vector<void*>& by_tag) {
  const Nest* nests = &nest;
  const codegen::Library library = codegen::Jit().compile({&nests, 1});
  std::vector<void*> buffers;
  buffers.reserve(nest.buffers.size());
  for (const Buffer& buffer : nest.buffers) buffers.push_back(static_cast<char*>(by_tag[buffer.tag]) + buffer.offset);
  return library.kernels[0](buffers.data(), 0, nest.tasks().value());
}

TEST(LoopBuilder, SharesAndHoistsAndDropsWhatIsUnused) {
  Builder builder;
  const int in = builder.add_buffer({.tag = 0});
  const int out = builder.add_buffer({.written = true, .tag = 1});
  const sym::Expr i = builder.open({.extent = 4});
  const sym::Expr j = builder.open({.extent = 8});
  const Ref root = builder.compute(Op::Sqrt, DType::F32, {builder.load(in, DType::F32, i)});
  EXPECT_EQ(builder.compute(Op::Sqrt, DType::F32, {builder.load(in, DType::F32, i)}), root);
  builder.load(in, DType::F32, j);
  builder.store(out, i * 8 + j, root);
  builder.close();
  builder.close();
  const Nest nest = std::move(builder).finish();
  EXPECT_EQ(nest.loops[0].body.size(), 3);
  EXPECT_EQ(nest.loops[1].body.size(), 1);
}

TEST(Codegen, NoStrideOrTailReachesOutsideATensor) {
  for (const int64_t stride : {1, -1, 2, 3, 8, 9}) {
    for (const int64_t count : {5, 16, 37}) {
      const int64_t span = (count - 1) * std::abs(stride) + 1;
      const int64_t first = stride < 0 ? span - 1 : 0;
      Builder builder;
      const int in = builder.add_buffer({.tag = 0});
      const int out = builder.add_buffer({.written = true, .tag = 1});
      const sym::Expr i = builder.open({.extent = count, .lanes = 16, .threaded = true});
      builder.store(out, i, builder.load(in, DType::F32, first + i * stride));
      builder.close();
      const Nest nest = std::move(builder).finish();
      for (const bool at_end : {false, true}) {
        const FencedFloats from(span, at_end);
        const FencedFloats to(count, at_end);
        run_nest(nest, {from.data.data(), to.data.data()});
        for (int64_t k = 0; k < count; ++k) EXPECT_EQ(to.data[k], first + k * stride) << stride << ' ' << count;
      }
    }
  }
}

TEST(Codegen, StoresThatFillEachOthersGapsAreOne) {
  Builder builder;
  const int out = builder.add_buffer({.written = true, .tag = 0});
  const sym::Expr i = builder.open({.extent = 21, .lanes = 8});
  for (const int part : {2, 0, 1})
    builder.store(out, i * 3 + part, builder.cast(builder.index(-i * 3 - part), DType::F32));
  builder.close();
  const Nest nest = std::move(builder).finish();
  EXPECT_EQ(std::ranges::count(nest.loops[0].body, Instruction::Kind::Store,
                               [&](Ref ref) { return nest.instructions[ref].kind; }),
            1);
  const FencedFloats to(63, /*at_end=*/true);
  run_nest(nest, {to.data.data()});
  for (int k = 0; k < 63; ++k) EXPECT_EQ(to.data[k], -k);
}

TEST(Codegen, SpareLanesRaiseNoFlag) {
  Builder builder;
  const int in = builder.add_buffer({.tag = 0});
  const sym::Expr i = builder.open({.extent = 5, .lanes = 8});
  builder.require(builder.cast(builder.load(in, DType::F32, i), DType::Bool), Flag::Failed);
  builder.close();
  const Nest nest = std::move(builder).finish();
  std::vector<float> values{1, 2, 3, 4, 5};
  EXPECT_EQ(run_nest(nest, {values.data()}), 0);
  values.back() = 0;
  EXPECT_EQ(run_nest(nest, {values.data()}), static_cast<uint32_t>(Flag::Failed));
}

TEST(Codegen, AnUnknownTargetIsNamed) {
  EXPECT_THAT([] { codegen::Jit("pentium9"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("FUSEE_TARGET=pentium9 is not the name of a CPU")));
}

}  // namespace
}  // namespace fusee::loops
